"""A bundle for a bug report. It holds no conversation, no file of the workspace and no known secret."""

import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

from byleave_broker.api.agents import Secrets, read_regular
from byleave_broker.api.config import config, config_editing
from byleave_broker.api.errors import ByleaveError, UsageError
from byleave_broker.api.startup import __version__
from byleave_console.chat.debug import debug_file

VERSION = 1
_MOST_LOG_BYTES = 8 << 20
_DOCTOR_SECS = 60


def write_bundle(path: str) -> list[str]:
    """Gives the names of the files in it."""
    parts = {"system.json": _system(), "config.json": _settings(), "doctor.txt": _doctor()}
    if log := read_regular(str(debug_file()), _MOST_LOG_BYTES):
        parts["debug.log"] = log.decode("utf-8", "replace")
    secrets, home = _secrets(), re.compile(re.escape(str(Path.home())) + r"\b")
    try:
        with open(path, "xb", opener=_private) as file, zipfile.ZipFile(file, "w") as bundle:
            for name, text in parts.items():
                bundle.writestr(name, home.sub("~", secrets.redact(text)), zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return list(parts)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _system() -> str:
    packages = {}
    for requirement in importlib.metadata.requires("byleave") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(importlib.metadata.PackageNotFoundError):
            packages[name] = importlib.metadata.version(name)
    facts = {"version": VERSION, "byleave": __version__, "python": sys.version, "system": platform.platform()}
    return json.dumps(facts | {"root": os.geteuid() == 0, "packages": packages}, indent=2)


def _settings() -> str:
    try:
        return json.dumps(config_editing.settings(), indent=2, default=str)
    except ByleaveError as error:
        return json.dumps({"error": str(error)})


def _doctor() -> str:
    ourselves = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    try:
        ended = subprocess.run(
            [*ourselves, "doctor"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_DOCTOR_SECS
        )
    except subprocess.TimeoutExpired:
        return f"`byleave doctor` did not end within {_DOCTOR_SECS} s."
    return (ended.stdout + ended.stderr).decode("utf-8", "replace")


def _secrets() -> Secrets:
    secrets = Secrets()
    secrets.learn_environment()
    with suppress(ByleaveError):
        for value in config.secret_values():
            secrets.add(value)
    return secrets
