"""The `byleave` program: starts again under `python -I`, so that no variable can add code to the broker."""

import os
import sys


def _fill_closed_streams() -> None:
    """Or one of our own files would take the number of a closed stream, and be relayed as that."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def main() -> None:
    _fill_closed_streams()
    if sys.argv[1:2] == ["run"]:
        from byleave_console.handover import hand_over

        if (status := hand_over(sys.argv[2:])) is not None:
            os._exit(status)  # Nothing is buffered, and taking the interpreter down costs milliseconds.
    # An isolated Python leaves out the user's site folder, which may be where we are installed.
    installed = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    code = f"import sys; sys.path.append({installed!r}); from byleave_console.cli import main; main()"
    os.execv(sys.executable, [sys.executable, "-I", "-c", code, *sys.argv[1:]])
