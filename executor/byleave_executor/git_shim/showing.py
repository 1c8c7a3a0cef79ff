"""Which git commands show the content of files."""

import fnmatch
from collections.abc import Sequence

from byleave_executor.git_shim.repository import Arguments, before_paths

WALKING = ("log", "show", "whatchanged")
COMPARING = ("diff", "diff-files", "diff-index", "diff-tree", "status", "commit", "stash", "merge-tree")
READING = ("cat-file", "grep", "blame", "annotate", "unpack-file", "checkout-index", "difftool")
UNFORESEEN = ("range-diff", "reflog", "request-pull", "fast-export", "diff-pairs")


def shows_content(command: str, words: Sequence[str], plain: Sequence[str]) -> bool:
    """`plain` are the patterns of the options that make no list of commits show a file's content."""
    arguments = Arguments(words, "-m -F -C -c" if command == "commit" else "")
    action = arguments.operands[:1]
    if command in ("status", "commit"):
        return arguments.has("-v --verbose") and (command == "status" or arguments.has("--dry-run"))
    if command == "checkout-index":
        return arguments.has("--prefix --temp --stage")
    if command == "merge-tree":
        return len(arguments.operands) == 3
    if command == "cat-file":
        return not arguments.has("-t -s -e --batch-check")
    if command == "stash" and action != ["list"]:
        return action == ["show"]
    if command == "reflog" and action in (["expire"], ["delete"], ["drop"], ["write"]):
        return False
    if command in ("log", "reflog", "stash"):
        options = (word for word in before_paths(words) if word.startswith("-"))
        return not all(any(fnmatch.fnmatchcase(word, each) for each in plain) for word in options)
    return command in ("format-patch", *WALKING, *COMPARING, *READING, *UNFORESEEN)
