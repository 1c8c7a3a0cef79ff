"""A short first policy that fits a project."""

import os

from byleave_broker.api.policy import detected_checks, detected_runners, package_scripts
from byleave_policies.load.writing import header, value

_SOURCES = (
    "src",
    "lib",
    "app",
    "apps",
    "packages",
    "crates",
    "cmd",
    "internal",
    "pkg",
    "test",
    "tests",
    "docs",
)
_TOOLS = {
    "pyproject.toml": (
        "python -m pytest *",
        *(
            f"{way}{tool} *"
            for way in ("", "{python}")
            for tool in ("pytest", "ruff check", "ruff format", "mypy")
        ),
    ),
    "Cargo.toml": ("cargo build *", "cargo check *", "cargo clippy *", "cargo fmt *"),
    "go.mod": ("go test *", "go build *", "go vet *"),
}


def starter(workspace: str, preset: str) -> str:
    top = header(
        preset,
        "What agents may do here. After a change, run `byleave policy check` and `byleave policy trust`.",
        "A deny beats an ask, and an ask beats an allow. The preset decides the rest, and hides secrets.",
    )
    if not preset:
        top += '# extends = "dev"  # Without it, the preset is the one in your own policy, else default.\n'
    checks = detected_checks(workspace)
    runners = detected_runners(workspace)
    marked = [
        each.format_map(runners)
        for mark, patterns in _TOOLS.items()
        if os.path.exists(f"{workspace}/{mark}")
        for each in patterns
    ]
    node, scripts = runners["node"].removesuffix(" run"), package_scripts(workspace)
    marked += [f"{node} run {name}" for name in ("build", "lint") if name in scripts]
    commands = [f"{check.removesuffix(' ./...').removesuffix(' -q')} *" for check in checks]
    folders = [] if preset == "readonly" else [f"{name}/**" for name in _source_folders(workspace)]
    return f"""{top}
[deny]
# read = ["customer-data/**", "**/*.pem"]  # Hidden from every tool and command.
execute = [{{ match = "git push --force *", reason = "It rewrites shared history." }}]

[allow]
# Edits that need no question.
{_setting("write", folders, "src/**")}
# Commands that need no question. They can write the workspace, but reach no host unless it is allowed.
{_setting("execute", list(dict.fromkeys(commands + marked)), "make test")}
# network = ["@package-indexes", "docs.example.com"]

[checks]  # `byleave validate run` runs these.
{_setting("default", checks, "make test")}

[[test]]  # `byleave policy test` checks these.
command = "git push -f origin main"
expect = "deny"
"""


def _setting(key: str, items: list[str], example: str) -> str:
    return f"{key} = {value(items)}" if items else f"# {key} = {value([example])}"


def _source_folders(workspace: str) -> list[str]:
    """The usual ones, and Python packages at the top."""
    names = (entry.name for entry in os.scandir(workspace) if entry.is_dir(follow_symlinks=False))
    packages = (
        n
        for n in names
        if n in _SOURCES or (n.isidentifier() and os.path.isfile(f"{workspace}/{n}/__init__.py"))
    )
    return sorted(packages)
