import gc
import os
import sys

import hypothesis
import pytest

from support import measuring

if measuring.ENVIRONMENT:
    measuring.start()
    # A fork, such as a settings reader, saves no data, so tracing it would only cost time.
    os.register_at_fork(after_in_child=lambda: sys.settrace(None))

pytest_plugins = ["support.project"]

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def spawned_reader():
    """A session inside a test gets a fork, which is quicker and has the test's patches. Commands do not.

    Gives the function that starts a new Python.
    """
    from byleave_broker.reader import main, process  # noqa: F401

    real, process._spawned = process._spawned, process._forked
    return real


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is loaded here lives to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_xdist_auto_num_workers():
    """Tests also wait for the programs that they start, so one more worker than cores keeps all busy."""
    return len(os.sched_getaffinity(0)) + 1
