"""A large file is hashed on another thread, while anybody may change it."""

import hashlib
import os

import pytest

from byleave_broker.changes.undo.log import UNKNOWN, Log
from byleave_executor.change_log import Spot
from byleave_executor.hashing import BLOCK
from byleave_executor.job_log import JobLog
from byleave_executor.linux.kernel import HERE


@pytest.mark.parametrize(
    "meanwhile",
    [
        "nothing",
        "the job writes it again",
        "the job sets its time",
        "the job is about to move it",
        "the person appends",
        "the person overwrites it once it is hashed",
    ],
)
def test_the_log_has_the_digest_of_what_the_job_left_or_none(tmp_path, meanwhile):
    path, content, waiting = tmp_path / "large", os.urandom(2 * BLOCK), []

    def look():
        while waiting:
            waiting.pop()()
        log.closed(spot, path.stat(), at_once=False)
        return spot.path not in log.open_files

    with open(tmp_path / "log", "w+b", buffering=0) as file:
        file.write(b"{}\n")
        log, spot = JobLog(file.fileno(), [str(tmp_path)], waiting.append), Spot(HERE, str(path), str(path))
        descriptors = len(os.listdir("/proc/self/fd"))
        with open(log.create(spot, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as made:
            made.write(content)
        assert not look()
        if meanwhile == "the job writes it again":
            log.opened(spot.path, (found := path.stat()).st_ino)
            path.write_bytes(content := content[::-1])
            os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
        elif meanwhile == "the job sets its time":
            os.utime(path, (1, 1))
        elif meanwhile == "the job is about to move it":
            log.before(spot)
            assert len(os.listdir("/proc/self/fd")) <= descriptors
        elif meanwhile == "the person appends":
            path.write_bytes(content + b"mine")
        elif meanwhile == "the person overwrites it once it is hashed":
            waiting.pop()()
            path.write_bytes(content[::-1])
        assert look() or look()
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        file.seek(0)
        [edit] = Log(file).edits
    if meanwhile == "the person appends":
        assert edit.after == UNKNOWN
    else:
        assert edit.after.content == hashlib.sha256(content).digest()
