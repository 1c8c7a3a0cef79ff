"""The `byleave` program: starts again under `python -I`, so that no variable can add code to the broker.

It lies in this package since it needs `address`, and each further package would slow every call.
"""

import os
import sys

_INSTALLED = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Ctrl+C may come before any module has loaded, or in a callback of `import`, whose errors Python drops.
_HEED_CTRL_C = (
    "sys.excepthook = lambda *error: error[0] is KeyboardInterrupt or sys.__excepthook__(*error)",
    "sys.unraisablehook = lambda error: "
    "os._exit(130) if error.exc_type is KeyboardInterrupt else sys.__unraisablehook__(error)",
)


def _fill_closed_streams() -> None:
    """Or one of our own files would take the number of a closed stream, and be relayed as that."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def isolated(module: str) -> list[str]:
    """The command line that runs `module.main()`."""
    # An isolated Python leaves out the user's site folder, which may be where we are installed.
    start = f"sys.path.append({_INSTALLED!r}); from {module} import main; main()"
    return [sys.executable, "-I", "-c", "; ".join(("import os, sys", *_HEED_CTRL_C, start))]


def use_a_resident(args: list[str]) -> None:
    """Returns only if no resident broker has taken the command."""
    if not args or args[0] not in ("run", "call", "hook", "mcp"):
        return
    if "PYTHONPATH" in os.environ:  # It could lead our imports into the workspace.
        added = set(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
        sys.path[:] = [*(each for each in sys.path if each not in added), _INSTALLED]
    try:
        from byleave._handover import hand_over
    except ImportError:
        return
    if (status := hand_over(args)) is not None:
        os._exit(status)  # Nothing is buffered, and taking the interpreter down costs milliseconds.


def _block_an_exposed_hook() -> None:
    """Python has just looked for code to run in the project. A job could put some there."""
    project = os.path.realpath(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    paths = map(os.path.realpath, os.environ["PYTHONPATH"].split(os.pathsep))
    if any(f"{path}/".startswith(f"{project}/") for path in paths):
        sys.stderr.write(
            "byleave: The call is blocked, since "
            "the hook would run code from the project's folders on PYTHONPATH. "
            "Run `byleave mcp setup claude-hook --write` again.\n"
        )
        sys.exit(2)


def main() -> None:
    _fill_closed_streams()
    if sys.argv[1:2] == ["hook"] and not sys.flags.ignore_environment and os.environ.get("PYTHONPATH"):
        _block_an_exposed_hook()
    use_a_resident(sys.argv[1:])
    first = sys.argv[1] if sys.argv[1:] else "agent"
    module = "head_start" if first in ("run", "call", "agent") or first.startswith("-") else "cli"
    os.execv(sys.executable, [*isolated(f"byleave_console.{module}"), *sys.argv[1:]])
