"""Starts a part of the executor's package as a job. Every cell can read that package and our Python."""

import os
import sys

from byleave_executor import protocol

_PACKAGE = os.path.dirname(os.path.realpath(protocol.__file__))
# The package is named by its own folder, since a cell may not be able to list the one above.
_START = (
    "import sys; sys.modules['byleave_executor'] = top = type(sys)('top'); top.__path__ = [sys.argv.pop(1)]; "
    "from byleave_executor.{} import main; main()"
)


def own_program(module: str, *args: str) -> tuple[str, ...]:
    """It has the standard library alone, and takes no code from its folder or its variables."""
    python = os.path.realpath(sys.executable)
    return (python, "-I", "-S", "-B", "-c", _START.format(module), _PACKAGE, *args)
