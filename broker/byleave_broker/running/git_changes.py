"""How a call's changes to git's own files are told."""

from byleave_broker.changes.entries import Edit, Entry


def as_one(logged: list[Edit]) -> list[Edit]:
    """Git's own files are one change, of their folder. Its settings and hooks are told by name."""
    edits: dict[str, Edit] = {}
    for edit in logged:
        folder, is_git, rest = edit.path.partition("/.git/")
        top = edits.get(f"{folder}/.git") if is_git else None
        is_new_or_gone = top is not None and top.kind != "modified"
        if not is_git or (rest.partition("/")[0] in ("config", "hooks") and not is_new_or_gone):
            edits[edit.path] = edit
        elif top is None:
            edits[f"{folder}/.git"] = Edit(f"{folder}/.git", *[Entry("ignored", 0o755)] * 2)
    return list(edits.values())
