"""The user's own git settings, as far as cells get them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from byleave_broker.base.paths import inside_any
from byleave_broker.settings.carried.scrubbing import scrubbed
from byleave_broker.settings.carried.table import Entry
from byleave_policies.model import Place

_HAS_LOGIN = re.compile(r"://(?!git@)[^/]*@")
_PATIENCE_SECS = 5


@dataclass(frozen=True)
class Settings:
    own: tuple[tuple[str, str], ...]
    """From the user's own files, in order."""
    effective: dict[str, str]
    """With the repository's too. A job may have had a say in those."""

    def get(self, key: str) -> str:
        return dict(self.own).get(key, "")

    def carried(self, entry: Entry) -> list[tuple[str, str]]:
        return [
            (key, scrubbed(value))
            for key, value in self.own
            if entry.allows((key,)) and scrubbed(key) == key
            if not (key.startswith("url.") and _HAS_LOGIN.search(value))
        ]


def find_program(name: str, place: Place) -> str | None:
    """The first `name` on PATH that no job can have written."""
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    writable = (*place.folders, (place.origin or place).workspace)
    for folder in (*folders, *os.defpath.split(":")):
        found = shutil.which(name, path=folder)
        spellings = (folder, os.path.realpath(folder), os.path.realpath(found)) if found else ()
        if found and not any(inside_any(path, writable) for path in spellings):
            return found
    return None


def ask_program(name: str, *args: str, env: dict[str, str] | None = None, given: str = "") -> str:
    """What a program of the system prints. Nothing, if it is missing or stalls."""
    env = {name: value for name, value in os.environ.items() if name != "GIT_DIR"} | (env or {})
    env["PATH"] = f"{os.defpath}:/usr/local/bin:/run/current-system/sw/bin"
    try:
        done = subprocess.run(
            [name, *args],
            input=os.fsencode(given),
            capture_output=True,
            cwd="/",
            env=env,
            timeout=_PATIENCE_SECS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)


def read_settings(place: Place) -> Settings:
    """A listing runs nothing that the settings name. Git is told the repository, for `includeIf`."""
    pointer = f"{place.workspace}/.git"
    env = {"GIT_DIR": pointer} if place.git or os.path.isdir(pointer) else {}
    fields = ask_program("git", "config", "--list", "--null", "--show-scope", env=env).split("\0")
    own, effective = [], {}
    for scope, entry in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = entry.partition("\n")
        effective[key] = value if has_value else "true"
        if scope == "global":
            own.append((key, effective[key]))
    return Settings(tuple(own), effective)


def as_config(settings: Iterable[tuple[str, str]]) -> str:
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        header = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
