"""Named lists of commands that show whether the project works."""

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
    ("pyproject.toml", b"", "python3 -m pytest -q"),
    ("pytest.ini", b"", "python3 -m pytest -q"),
    ("setup.py", b"", "python3 -m pytest -q"),
    ("package.json", rb'"test"\s*:', "npm test"),
    ("Cargo.toml", b"", "cargo test"),
    ("go.mod", b"", "go test ./..."),
    ("pom.xml", b"", "mvn -B test"),
    ("build.gradle", b"", "gradle test"),
    ("build.gradle.kts", b"", "gradle test"),
)
_MAKE = (("Makefile", rb"(?m)^test\s*:", "make test"), ("Makefile", rb"(?m)^check\s*:", "make check"))


def detected_checks(workspace: str) -> list[str]:
    """The usual test commands of the kinds of project that the workspace is."""

    def found(kinds: tuple[tuple[str, bytes, str], ...]) -> list[str]:
        texts = {name: read_regular(os.path.join(workspace, name), 1 << 20) for name, _, _ in kinds}
        return [
            line for name, mark, line in kinds if (text := texts[name]) is not None and re.search(mark, text)
        ]

    return list(dict.fromkeys(found(_KINDS))) or found(_MAKE)[:1]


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
