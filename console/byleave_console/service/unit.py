"""The systemd user unit, which starts the service at each login and again after a crash."""

import os
import re
from pathlib import Path

from byleave_broker.api.errors import UsageError

NAME = "byleave.service"
_FIRST_LINE = "# Written by `byleave service install`. Put changes in `systemctl --user edit byleave`.\n"
_FOLDERS = ("BYLEAVE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


def text(argv: list[str], stop_secs: int) -> str:
    named = {name: os.path.abspath(os.path.expanduser(v)) for name in _FOLDERS if (v := os.environ.get(name))}
    lines = [
        *("[Unit]", "Description=Byleave's resident brokers", ""),
        *(
            "[Service]",
            "Type=exec",
            f"ExecStart=:{' '.join(map(_quoted, argv))}",
        ),  # The colon keeps `$` as text.
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in named.items()),
        *("Restart=on-failure", "RestartSec=1", "KillMode=mixed", f"TimeoutStopSec={stop_secs}", ""),
        *("[Install]", "WantedBy=default.target", ""),
    ]
    return _FIRST_LINE + "\n".join(lines)


def _quoted(word: str) -> str:
    """By systemd.syntax(7), and with `%` kept from being a specifier."""
    if re.fullmatch(r"[\w/.=+-]+", word, re.ASCII):
        return word
    escaped = re.sub(rb"""[^ -~]|["'\\]""", lambda found: b"\\x%02x" % found[0][0], os.fsencode(word))
    return f'"{escaped.decode().replace("%", "%%")}"'


def _places() -> tuple[Path, Path]:
    """The unit, and the link that `systemctl --user enable` would make."""
    config = os.environ.get("XDG_CONFIG_HOME", "")
    folder = Path(config if os.path.isabs(config) else Path.home() / ".config", "systemd/user")
    unit = folder / NAME
    if unit.exists() and not unit.read_bytes().startswith(_FIRST_LINE.encode()):
        raise UsageError(f"{unit} was not written by Byleave, and stays as it is. Move it away first.")
    return unit, folder / "default.target.wants" / NAME


def install(content: str) -> Path:
    unit, link = _places()
    link.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(content)
    link.unlink(missing_ok=True)
    link.symlink_to(unit)
    return unit


def uninstall() -> Path | None:
    unit, link = _places()
    link.unlink(missing_ok=True)
    if not unit.exists():
        return None
    unit.unlink()
    return unit
