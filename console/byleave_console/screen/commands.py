"""The slash commands as the person sees them. What each one does to the session is in `chat/slash.py`."""

from typing import NamedTuple


class Command(NamedTuple):
    takes: str
    summary: str


COMMANDS = {
    "/help": Command("", "List the commands and keys."),
    "/model": Command("[NAME]", "List the endpoint's models, or change to one."),
    "/status": Command("", "Show the session, spending, checks and to-do list."),
    "/policy": Command("[PRESET]", "Show the rules in force, or switch to a preset."),
    "/grants": Command("[revoke N]", "List what you have granted, or revoke one, or all."),
    "/add-dir": Command("DIR", "Give one more folder the workspace's rules and undo."),
    "/publish": Command("PORT", "Offer a server of this session on your own loopback."),
    "/diff": Command("", "Show what each call of this run changed."),
    "/apply": Command("", "In a task: review all its changes, and apply them."),
    "/undo": Command("[CALL]", "Take back a call's changes; by default, the last."),
    "/compact": Command("", "Replace the conversation with a summary."),
    "/new": Command("", "Start a new conversation, with no grants."),
    "/resume": Command("[ID]", "List stored conversations, or go on with one."),
    "/fork": Command("", "Go on in a copy of this conversation, with no grants."),
    "/skills": Command("", "List the skills that the model can load."),
    "/waive": Command("[NAME [30m]]", "List what keeps the work from being verified, or waive it."),
    "/stop": Command("N", "During a turn: stop one worker, and let the rest go on."),
    "/mcp": Command("", "List the configured MCP servers and their tools."),
    "/notes": Command("[delete N]", "List the memory's notes, corrections and lessons, or delete one."),
    "/correct": Command("TEXT", "Give the model a rule for this and every later session."),
    "/reject": Command("TEXT", "Record an approach that you have turned down, and why."),
    "/follow-ups": Command("[cancel N]", "List the turns that the model has set, or cancel one, or all."),
    "/retry": Command("", "Send your last prompt again."),
    "/attach": Command("IMAGE", "Send an image with the next prompt."),
    "/export": Command("[FILE]", "Save the conversation as Markdown, or as .json."),
    "/exit": Command("", "Exit. The conversation is kept."),
}
KEYS = """\
Enter sends. Alt+Enter, or \\ and Enter, starts a new line. Up recalls a prompt.
During a turn, type to add a message; Esc or Ctrl+C cancels. Ctrl+D exits."""
