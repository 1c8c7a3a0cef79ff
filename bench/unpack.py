"""Unpacking Python's library with tar, beside the least that any way to follow its writes could cost.

python bench/unpack.py            # as an ordinary user does: one held call for each file
python bench/unpack.py --modes    # as root does, which sets each file's mode too

Each floor adds to the one before:

`let through` answers each held call at once, and looks at nothing.
`opened for it` makes each file and hands it over, with no check and no log.
`and hashed` takes each file's SHA-256 once tar has gone on to the next, a large one's on a second thread.
`and logged` makes the system calls that a cell's checks and log need, in straight-line code that knows only
what tar does. It has no rule, no broker, no watcher, no diff and no record.

`copied after` is bare, and then keeps a copy of the new files, as undo would have to if nothing held the
next command before it changed them.
"""

import fcntl
import hashlib
import json
import os
import select
import shutil
import sys
import sysconfig
import time
from contextlib import ExitStack
from functools import partial

from harness import TIERS, Batch, medians, show, spawn, workspace

from byleave_executor.hashing import BLOCK, Hashing, on_new_thread
from byleave_executor.linux import kernel, leases
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, answering, path_of
from byleave_executor.linux.supervised.launcher import Launcher
from byleave_executor.linux.syscalls import compile_filters

UNPACK = "tar xf lib.tar --one-top-level=out"
MODES = {False: "--no-same-owner --no-same-permissions", True: "--same-permissions"}


class Opening:
    def answer(self, notice):
        if notice.name != "openat":
            return notice.go_ahead()
        _, path, flags, mode, *_ = notice.args
        return notice.hand_over(self.open(notice, notice.path(path), flags, mode), flags)

    def open(self, notice, path, flags, mode):
        return os.open(f"/proc/{notice.pid}/cwd/{path}", flags, mode)

    def finish(self):
        pass


class Hashed(Opening):
    def __init__(self):
        self.written, self.large = [], []

    def open(self, notice, path, flags, mode):
        if len(self.written) > 30:  # In rounds, as a cell does.
            self.hash_written()
        self.written.append(path)
        return self.create(notice, path, flags, mode)

    create = Opening.open

    def hash_written(self):
        while self.written:
            self.closed(path := self.written.pop(), file := os.open(path, os.O_RDONLY))
            if (found := os.fstat(file)).st_size > BLOCK:
                self.large.append(Hashing(file, found, on_new_thread))
            else:
                hashlib.sha256(os.read(file, found.st_size)).hexdigest()
                os.close(file)

    def closed(self, path, file):
        pass

    def finish(self):
        self.hash_written()
        while self.large:
            self.large[-1].digest()
            self.large.pop().stop()


class Logged(Hashed):
    def __init__(self):
        super().__init__()
        self.log = os.open("../floor.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def answer(self, notice):
        fcntl.flock(self.log, fcntl.LOCK_SH)
        if notice.name == "fchmod":
            with held(os.open(f"/proc/{notice.pid}/fd/{notice.args[0]}", os.O_PATH)) as handle:
                os.fstat(handle)
                path_of(handle)
                os.chmod(f"/proc/self/fd/{handle}", notice.args[1] & 0o7777)
            notice.finish()
        else:
            super().answer(notice)
        fcntl.flock(self.log, fcntl.LOCK_UN)

    def create(self, notice, path, flags, mode):
        above, _, name = path.rpartition("/")
        with (
            held(os.open(f"/proc/{notice.pid}/cwd", os.O_PATH)) as start,
            held(kernel.open_folder(above, start)) as folder,
        ):
            notice.status(b"Umask")
            os.write(self.log, json.dumps(["was", f"{path_of(folder)}/{name}", None]).encode())
            return os.open(name, flags, mode, dir_fd=folder)

    def closed(self, path, file):
        leases.take(file, leases.AGAINST_WRITERS)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        os.write(self.log, json.dumps(["now", path, "0" * 128]).encode())


def under_listener(answer_one, finish=lambda: None):
    filters = compile_filters(True, 0)
    kernel.prctl(kernel.NO_NEW_PRIVILEGES, 1)
    launcher = Launcher(filters.programs["supervised"])
    answer = answering(launcher.listener, filters.names, answer_one)

    def run(*argv):
        pid = launcher.call(partial(os.posix_spawnp, argv[0], argv, os.environ))
        events, ended = select.poll(), kernel.open_process(pid)
        for descriptor in (ended, launcher.listener):
            events.register(descriptor, select.POLLIN)
        while events.poll()[0][0] != ended:
            answer()
        os.close(ended)
        if os.waitpid(pid, 0)[1]:
            raise RuntimeError(f"{argv} failed")
        finish()

    return run


def copied_after(*argv):
    spawn(*argv)
    if argv[0] == "tar":
        spawn("cp", "-a", "out", "kept")


def in_session(batch, program, *args):
    batch.call("exec", command=program, args=args)


def timed(run, command):
    started = time.perf_counter()
    run(*command.split())
    seconds = time.perf_counter() - started
    run("rm", "-rf", "out", "kept")
    time.sleep(0.2)  # For a broker to take in the removal.
    return seconds


def main():
    with workspace(), ExitStack() as stack:
        left_out = shutil.ignore_patterns("site-packages", "__pycache__", "test")
        spawn("tar", "cf", "lib.tar", shutil.copytree(sysconfig.get_path("stdlib"), "lib", ignore=left_out))
        shutil.rmtree("lib")
        floors = {"opened for it": Opening(), "and hashed": Hashed(), "and logged": Logged()}
        runs = {
            "bare": spawn,
            "let through": under_listener(Notice.go_ahead),
            **{name: under_listener(floor.answer, floor.finish) for name, floor in floors.items()},
            "copied after": copied_after,
        }
        for name, tier, task in (
            ("in place", "full", None),
            ("in a task", "full", "t"),
            ("landlock", "landlock", None),
        ):
            batch = Batch(program=TIERS[tier], cwd=shutil.copytree(".", f"../{name}"), task=task)
            runs[name] = partial(in_session, stack.enter_context(batch))
        command = f"{UNPACK} {MODES['--modes' in sys.argv]}"
        show(command, medians({name: partial(timed, run, command) for name, run in runs.items()}, 5, 1))


if __name__ == "__main__":
    main()
