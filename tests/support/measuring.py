"""Measures branch coverage in pytest's processes and in each `byleave` that a test starts.

`scripts/test --coverage` sets the variable, and puts a `.pth` file in the environment that runs this as a
script in every isolated Python that has the variable: the broker, but neither the executor nor the agent,
which start with no variables.
"""

import os
from pathlib import Path

VARIABLE = "BYLEAVE_TEST_COVERAGE"
"""The data file's path. Each process adds a suffix of its own."""
ENVIRONMENT = {VARIABLE: os.environ[VARIABLE]} if VARIABLE in os.environ else {}


def start():
    import atexit

    import coverage

    if coverage.Coverage.current():  # Python 3.11 reads a virtual environment's `.pth` files twice.
        return
    settings = str(Path(__file__).parents[2] / "pyproject.toml")
    measured = coverage.Coverage(data_file=ENVIRONMENT[VARIABLE], config_file=settings)
    measured.start()
    atexit.register(_save, measured)


def _save(measured):
    """A test may have filled the disk, and looks at what the program says. Lost data only lowers a figure."""
    import contextlib

    measured.stop()
    with contextlib.suppress(Exception):
        measured.save()


if __name__ == "__main__":
    # Tracing the imports would double the cost of a start. Pytest's own processes cover those lines.
    import byleave_broker.session.broker  # noqa: F401

    start()
