"""What becomes of a task's changes when its wrapped agent has ended."""

from byleave_broker.api.sessions import Session, nobody
from byleave_broker.api.tasks import hand_back
from byleave_console.terminal.text import warn


async def offer_review(session: Session, agent: str, *, on_terminal: bool) -> None:
    tool = session.tools.get(hand_back.NAME)
    if not isinstance(tool, hand_back.HandBack) or not (work := await tool.waiting()):
        return
    if on_terminal and session.approver is not nobody:
        result = await session.call(tool.name, {"summary": f"The task as {agent} left it."})
        if result.status != "denied" or not all(denial.expected for denial in result.denials):
            warn("\n".join([result.output, *result.notes]))
        if result.status == "ok":
            return
    name = tool.task.name
    warn(
        f"The task {name} holds {', '.join(work)}. "
        f"Review with `byleave task diff {name}`, and take it with `byleave task apply {name}`."
    )
