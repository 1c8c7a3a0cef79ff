import os

import hypothesis

from support import measuring

if measuring.ENVIRONMENT:
    measuring.start()

pytest_plugins = ["support.project"]

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """Tests also wait for the programs that they start, so one more worker than cores keeps all busy."""
    return len(os.sched_getaffinity(0)) + 1
