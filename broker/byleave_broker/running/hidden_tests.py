"""Finds the tests that masks hide from a job.

A test runner passes over what it cannot list, or is told to, and then reports success for the rest.
What is hidden is the broker's own knowledge. Only the masked paths are named, never what lies in them.
"""

import functools
import itertools
import os
import re
import shlex
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import trio

from byleave_broker.base.paths import inside, shown
from byleave_broker.base.safe_files import read_regular
from byleave_broker.base.wording import some
from byleave_broker.calls.call import Call, Command
from byleave_broker.calls.output import Output
from byleave_broker.changes.entries import label
from byleave_broker.running import test_runners
from byleave_broker.sandbox.profile import Profile
from byleave_broker.settings.checks import is_check
from byleave_executor.change_log import REBUILT
from byleave_policies.model import Facet
from byleave_policies.policy import Policy

MAX_NAMES = 10_000
"""Of one masked folder, this many are looked at, the outermost first."""
MAX_READ = 200
"""Of its source files whose names say nothing, this many are read."""
_MAX_IGNORED_BYTES = 100_000
"""The kernel takes 128 KiB in one variable. At a mask that does not fit, pytest stops with an error."""

_SOURCE = r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|exs?|swift|dart|lua|c|cc|cpp|sh)$"
_SOURCE_FILE = re.compile(_SOURCE)
_TEST_FILE = re.compile(
    rf"(/tests?([_-][^/]*)?|/Test[A-Z][^/]*|[._-](tests?|spec|cy)|(Tests?|Spec)){_SOURCE}|\.(bats|feature)$"
)
_IN_TEST_FOLDER = re.compile(r"/(tests?|specs?|__tests__|testdata|e2e)/")
_CASE_FILE = re.compile(rf"{_SOURCE}|\.(jsonl?|ya?ml|toml|xml|csv|tsv|txt|md|rst|sql|snap|in|out|t)$")
_DEFINES_TEST = re.compile(rb"^[ \t]*((async )?def test|#\[(\w+::)?test\]|@Test\b)", re.M)


def passing_them(env: dict[str, str], profile: Profile, workspace: str) -> dict[str, str]:
    """pytest runs nothing if it meets a folder or a test that it cannot read, so it is told to pass them."""
    if not (masks := candidates(profile.deny_read, profile.generation, workspace)):
        return env
    root = profile.stage.where(workspace) if profile.stage else workspace
    # By default it enters no hidden folder, so those are the first to go where there is no room.
    names = sorted((path.removeprefix(workspace) for path in masks), key=lambda name: "/." in name)
    options = [shlex.quote(f"--ignore={root}{name}") for name in names]
    sizes = itertools.accumulate(len(os.fsencode(option)) + 1 for option in options)
    fitting = [option for option, size in zip(options, sizes, strict=True) if size <= _MAX_IGNORED_BYTES]
    return env | {"PYTEST_ADDOPTS": " ".join([*fitting, env.get("PYTEST_ADDOPTS", "")]).rstrip()}


async def note_them(call: Call, command: Command, profile: Profile, output: Output, policy: Policy) -> None:
    """Once a command has ended, add to `call` the tests that it left out, if it ran any."""
    masks = candidates(profile.deny_read, profile.generation, call.workspace)
    if masks and (is_check(policy, command.text) or test_runners.runs_tests(command.text, output.text())):
        call.tests_left_out = await trio.to_thread.run_sync(holding_tests, masks, policy)
        if call.tests_left_out:
            call.notes.append(describe(call.tests_left_out))


def describe(paths: list[str]) -> str:
    return f"Tests in {some(paths)} were left out: the policy hides them, so they may be failing."


@functools.lru_cache(maxsize=8)
def candidates(masks: tuple[str, ...], _epoch: int, workspace: str) -> list[str]:
    """The masks of the workspace that a runner may stumble on: folders, and files that may be tests."""
    return [
        path
        for path in masks
        if inside(path, workspace) and (os.path.isdir(path) or _is_test(path, workspace, cases=True))
    ]


def holding_tests(masks: list[str], policy: Policy) -> list[str]:
    """Those of `masks` that are or hold tests, as people read them."""
    return [label(path, policy.place.workspace) for path in masks if _holds_tests(path, policy)]


def _holds_tests(mask: str, policy: Policy) -> bool:
    workspace = policy.place.workspace
    # A secret that lies among tests is no test case.
    cases = not any(rule.secret for rule in policy.matching(Facet("read", mask)))
    files = list(itertools.islice(_files_in(mask), MAX_NAMES)) if os.path.isdir(mask) else [mask]
    if any(_is_test(path, workspace, cases=cases) for path in files):
        return True
    sources = itertools.islice(filter(_SOURCE_FILE.search, files), MAX_READ)
    return any(_DEFINES_TEST.search(read_regular(path, 1 << 18) or b"") for path in sources)


def _is_test(path: str, workspace: str, *, cases: bool) -> bool:
    """By its name. With `cases`, so is any source or data file in a folder of tests."""
    name = f"/{shown(path, workspace)}"
    return bool(
        _TEST_FILE.search(name) or (cases and _IN_TEST_FOLDER.search(name) and _CASE_FILE.search(name))
    )


def _files_in(top: str) -> Iterator[str]:
    """Without installed packages and caches, whose tests are not the project's."""
    waiting = deque([top])
    for _ in range(MAX_NAMES):
        if not waiting:
            return
        folder = waiting.popleft()
        if os.path.basename(folder) in (*REBUILT, ".git") or os.path.lexists(f"{folder}/pyvenv.cfg"):
            continue
        with suppress(OSError), os.scandir(folder) as listing:
            for each in itertools.islice(listing, MAX_NAMES):
                if each.is_dir(follow_symlinks=False):
                    waiting.append(each.path)
                else:
                    yield each.path
