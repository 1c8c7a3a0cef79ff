"""Shows a skill, and keeps exactly the bytes that were shown in the config folder."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import trio

from byleave._agent_lists import SkillSummary
from byleave_broker.api.agents import errands
from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import config_folder
from byleave_console.skills.sources import Files
from byleave_console.terminal.text import one_line, visible

MOST_TEXT_BYTES = 64 << 10
"""The model can load no larger file."""


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def folder_of(name: str) -> Path:
    if name.startswith(".") or "/" in name or not name:
        raise UsageError(f"{one_line(name)} cannot be the name of an installed skill.")
    return config_folder() / "skills" / name


def examine(name: str, files: Files) -> SkillSummary:
    """What the agent makes of it. Raises UsageError if it would leave the skill out."""
    main, duties = files.get("SKILL.md", b""), files.get("duties.toml", b"")
    if max(len(main), len(duties)) > MOST_TEXT_BYTES:
        raise UsageError("SKILL.md and duties.toml can have at most 64 KiB each.")
    found: dict[str, object] = {"folder": name, "text": _text(main), "duties": _text(duties)}
    listed = trio.run(errands.list_skills, [found], ())
    if not listed.skills:
        raise UsageError(one_line(" ".join(listed.problems)))
    return listed.skills[0]


def shown(skill: SkillSummary, files: Files) -> Iterator[str]:
    """Every file that the model could load, whole, and then what the skill binds to."""
    for path, data in files.items():
        yield f"{one_line(path)} ({len(data):,} bytes)"
        if len(data) <= MOST_TEXT_BYTES:
            yield from (f"  | {visible(line)}" for line in _text(data).removesuffix("\n").split("\n"))
    yield f"\n{one_line(skill.name)}: {one_line(skill.description)}"
    yield from (f"  {one_line(line)}" for line in skill.duties)
    yield "A skill is text for the model, and permits nothing."


def keep(target: Path, files: Files) -> None:
    """The skill appears whole or not at all. One that was there goes only after that."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as draft:
        for path, data in files.items():
            (file := Path(draft, "new", path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        if os.path.lexists(target):
            target.rename(Path(draft, "old"))
        Path(draft, "new").rename(target)


def remove(target: Path) -> None:
    """Of a symlink to the person's own folder, only the link goes."""
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as bin:
        target.rename(Path(bin, "old"))
