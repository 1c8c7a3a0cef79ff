"""Finds and reads other agents' rule files."""

import glob
import os
import tempfile
from collections.abc import Sequence

from byleave_broker.api.errors import UsageError
from byleave_broker.api.policy import find_place, load_policy, read_file
from byleave_broker.api.workspace import shown
from byleave_policies.errors import PolicyError
from byleave_policies.imports import claude, codex
from byleave_policies.imports.imported import ImportedRules
from byleave_policies.load import toml_source
from byleave_policies.load.lint import overruled

_USUAL = (".claude/settings.json", ".claude/settings.local.json", ".codex/rules/*.rules")


def import_files(workspace: str, given: Sequence[str]) -> tuple[ImportedRules, str]:
    """The draft and its text. With no files given, the workspace's own are read."""
    found = (name for each in _USUAL for name in sorted(glob.glob(each, root_dir=workspace)))
    paths = [os.path.abspath(path) for path in given] or [os.path.join(workspace, name) for name in found]
    if not paths:
        raise UsageError(f"The workspace has none of {', '.join(_USUAL)}. Name a file.")
    draft = ImportedRules()
    for path in paths:
        _read(path, shown(path, workspace), draft)
    draft.changed += _overruled(workspace, draft)
    return draft, draft.text(*(shown(path, workspace) for path in paths))


def _overruled(workspace: str, draft: ImportedRules) -> list[str]:
    """Our denies catch more spellings than theirs, and the built-in ones hold too."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".toml") as file:
        file.write(draft.text("a draft"))
        file.flush()
        return list(overruled(load_policy(find_place(workspace), file.name), os.path.basename(file.name)))


def _read(path: str, name: str, draft: ImportedRules) -> None:
    try:
        text = toml_source.decode(read_file(path), name)
        if path.lower().endswith(".json") or text.lstrip().startswith("{"):
            is_users = os.path.dirname(path) == os.path.expanduser("~/.claude")
            claude.read(text, name, draft, "~/.claude/" if is_users else "")
        else:
            codex.read(text, name, draft)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    except PolicyError as error:
        raise UsageError(str(error)) from None
