"""Named lists of commands that show whether the project works."""

import json
import os
import re
from typing import Any

from byleave.results import Result
from byleave_broker.base.errors import UsageError
from byleave_broker.base.safe_files import read_regular
from byleave_broker.base.wording import some
from byleave_policies.policy import Policy

DEFAULT = "default"

# A file that marks a kind of project, what it must hold, and the command that tests such a project.
_KINDS = (
    ("pyproject.toml", b"", "{python}pytest -q"),
    ("pytest.ini", b"", "{python}pytest -q"),
    ("setup.py", b"", "{python}pytest -q"),
    ("package.json", rb'"test"\s*:', "{node} test"),
    ("Cargo.toml", b"", "cargo test"),
    ("go.mod", b"", "go test ./..."),
    ("pom.xml", b"", "mvn -B test"),
    ("build.gradle", b"", "gradle test"),
    ("build.gradle.kts", b"", "gradle test"),
)
_MAKE = (("Makefile", rb"(?m)^test\s*:", "make test"), ("Makefile", rb"(?m)^check\s*:", "make check"))
_MANAGER = re.compile(rb'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@')
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def detected_checks(workspace: str) -> list[str]:
    """The usual test commands of the kinds of project that the workspace is."""

    def found(kinds: tuple[tuple[str, bytes, str], ...]) -> list[str]:
        texts = {name: read_regular(os.path.join(workspace, name), 1 << 20) for name, _, _ in kinds}
        return [
            line for name, mark, line in kinds if (text := texts[name]) is not None and re.search(mark, text)
        ]

    runners = detected_runners(workspace)
    return [line.format_map(runners) for line in dict.fromkeys(found(_KINDS))] or found(_MAKE)[:1]


def detected_runners(workspace: str) -> dict[str, str]:
    """What goes before a Python tool's name to run it in the project's environment; and what runs scripts."""

    def has(name: str) -> bool:
        return os.path.lexists(os.path.join(workspace, name))

    venv = next((name for name in (".venv", "venv") if has(f"{name}/pyvenv.cfg")), "")
    python = f"{venv}/bin/python -m " if venv else "python3 -m "
    if has("uv.lock") and not (venv and has(f"{venv}/bin/pytest")):  # uv would install first, from an index.
        python = "uv run "
    named = _MANAGER.search(read_regular(os.path.join(workspace, "package.json"), 1 << 20) or b"")
    node = named[1].decode() if named else next((each for lock, each in _LOCKS.items() if has(lock)), "npm")
    return {"python": python, "node": "bun run" if node == "bun" else node}  # `bun test` is not the script.


def package_scripts(workspace: str) -> frozenset[str]:
    """The names of the scripts in package.json. There are none if npm could not read it either."""
    try:
        package = json.loads(read_regular(os.path.join(workspace, "package.json"), 1 << 20) or b"")
    except (ValueError, RecursionError):
        return frozenset()
    scripts = package.get("scripts") if isinstance(package, dict) else None
    return frozenset(scripts if isinstance(scripts, dict) else ())


def named_checks(policy: Policy, names: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    """The name and command of each check in the lists `names`; by default, in all of them."""
    lists = dict(policy.checks) or {DEFAULT: tuple(detected_checks(policy.place.workspace))}
    if unknown := [name for name in names if name not in lists]:
        raise UsageError(f"There is no list of checks called {unknown[0]}. There are: {', '.join(lists)}.")
    checks = [(name, command) for name in names or lists for command in lists[name]]
    if not checks:
        raise UsageError('No checks were found. Add some to the policy: [checks] default = ["make test"]')
    return checks


def is_check(policy: Policy, command: str) -> bool:
    return any(command.strip() == line.strip() for lines in dict(policy.checks).values() for line in lines)


def evidence(name: str, command: str, result: Result) -> dict[str, Any]:
    """The ledger's row for a check that ran."""
    check = {"name": name, "command": command, "passed": result.status == "ok", "call": result.id}
    hidden = result.data.get("tests_left_out")
    return check | {"left_out": some(hidden)} if hidden else check
