"""A job here sees the real home, and a tool stops at settings that it finds there and cannot open."""

from collections.abc import Iterator

from byleave_broker.base.paths import inside, inside_any
from byleave_broker.sandbox.profile import Profile
from byleave_executor.protocol import CommandJob


def found_above(profile: Profile, job: CommandJob) -> Iterator[tuple[str, str]]:
    """A stand-in for each such file that `job` may come upon."""
    if not inside(job.cwd, profile.home):
        return
    for use, path, name in profile.carried.above:
        if (use.concerns(job.line) or use.is_marked(job.cwd)) and not inside_any(path, profile.read):
            yield path, profile.carried.files.get(name, "")
