"""Makes seeded system calls in the current folder, and prints each result and the tree that they leave.

python random_calls.py FIRST_SEED SEEDS
"""

# ruff: noqa: T201
import ctypes
import errno
import fcntl
import os
import random
import socket
import stat
import struct
import sys

CALLS_PER_SEED = 60
NAMES = ("file", "dir", "empty", "to-file", "to-dir", "to-none", "loop", "fifo", "new", "other", "é\udcff")
OPEN_FLAGS = (os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_CLOEXEC)
SHOWN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
HERE, FOLLOW = -100, 0x400

libc = ctypes.CDLL(None, use_errno=True)


def call(name, *args):
    result = getattr(libc, name)(*(os.fsencode(each) if isinstance(each, str) else each for each in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def furnish():
    os.umask(0o022)
    for folder in ("", "dir/"):
        for name in ("dir", "empty"):
            os.mkdir(folder + name)
        with open(folder + "file", "w") as file:
            file.write("plum")
        os.mkfifo(folder + "fifo")
        for name, target in {"to-file": "file", "to-dir": "dir", "to-none": "new", "loop": "loop"}.items():
            os.symlink(target, folder + name)


class Calls:
    """Each public method makes one kind of call. What it was given goes into `words`."""

    def __init__(self, seed):
        self.random, self.words = random.Random(seed), []
        self.top, self.file = os.open(".", os.O_RDONLY), os.open("file", os.O_RDONLY)

    def _pick(self, *choices):
        self.words.append(choice := self.random.choice(choices))
        return choice

    def _path(self):
        choose = self.random.choice
        if self.random.random() < 0.02:
            return self._pick("", "x" * 256, "x/" * 2048, ".")
        start = choose(["", "", "", "", "./", "CWD/", "/proc/self/cwd/", f"/dev/fd/{self.top}/"])
        above = choose(["", "", "", "", "", "dir/", "dir//", "to-dir/", "empty/../", f"{choose(NAMES)}/"])
        end = choose([""] * 12 + ["/", "/", "/."])
        return self._pick(start + above + choose(NAMES) + end).replace("CWD", os.getcwd())

    def _at(self):
        return self._pick(*[HERE] * 20, *[self.top] * 8, self.file, 99), self._path()

    def _mode(self):
        return self._pick(0o777, 0o777, 0o755, 0o700, 0o644, 0o555, 0o1777)

    def umask(self):
        os.umask(self._pick(0, 0o022, 0o027, 0o077))

    def open(self):
        flags = self.random.choice([os.O_WRONLY, os.O_RDWR]) | os.O_NONBLOCK
        for flag in self.random.sample(OPEN_FLAGS, self.random.randrange(4)):
            flags |= flag
        opened = call("openat", *self._at(), self._pick(flags), self._mode())
        try:
            os.write(opened, b"pear")
            return opened, fcntl.fcntl(opened, fcntl.F_GETFL) & SHOWN_FLAGS, os.get_inheritable(opened)
        finally:
            os.close(opened)

    def temporary(self):
        opened = call("openat", *self._at(), os.O_TMPFILE | os.O_WRONLY, self._mode())
        try:
            os.write(opened, b"fig")
            call("linkat", HERE, f"/proc/self/fd/{opened}", *self._at(), FOLLOW)
            return fcntl.fcntl(opened, fcntl.F_GETFL) & SHOWN_FLAGS
        finally:
            os.close(opened)

    def truncate(self):
        call("truncate", self._path(), ctypes.c_long(self._pick(0, 2, 9, 9, -1)))

    def mkdir(self):
        call("mkdirat", *self._at(), self._mode())

    def mkfifo(self):
        call("mkfifoat", *self._at(), self._mode())

    def symlink(self):
        call("symlinkat", self._pick(*NAMES, "dir/", "new/", "dir/new"), *self._at())

    def link(self):
        call("linkat", *self._at(), *self._at(), self._pick(0, 0, 0, FOLLOW, FOLLOW, 1))

    def unlink(self):
        call("unlinkat", *self._at(), self._pick(0, 0, 0x200, 0x200, 0x200, 1))

    def rename(self):
        call("renameat2", *self._at(), *self._at(), self._pick(0, 0, 1))

    def chmod(self):
        call("chmod", self._path(), self._mode())

    def fchmod(self):
        call("fchmod", self._pick(self.file, self.file, 99, HERE), self._mode())

    def bind(self):
        with socket.socket(socket.AF_UNIX) as own:
            name = self._pick(*NAMES, "dir/new", "to-dir/new", "new/", "file/new", "/proc/self/cwd/new")
            own.bind(name)
            return name.startswith("/proc") or own.getsockname()


def show_tree(top):
    os.chmod(top, 0o700)
    for folder, folders, files in os.walk("."):
        for path in (f"{folder}/{name}" for name in sorted(folders + files)):
            found, content = os.lstat(path), ""
            if stat.S_ISLNK(found.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(found.st_mode):
                with open(path, "rb") as file:
                    content = file.read(), found.st_nlink
            elif stat.S_ISDIR(found.st_mode):
                os.chmod(path, 0o700)
            print(ascii(path), stat.filemode(found.st_mode), ascii(content))
        folders.sort()


def main(first, count):
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # Root would pass every check of a mode.
    kinds = [name for name in vars(Calls) if name[0] != "_"] + ["open", "rename"]
    for seed in range(first, first + count):
        os.mkdir(str(seed))
        os.chdir(str(seed))
        furnish()
        calls = Calls(seed)
        for kind in calls.random.choices(kinds, k=CALLS_PER_SEED):
            calls.words.clear()
            try:
                result = getattr(calls, kind)()
            except OSError as error:
                result = errno.errorcode[error.errno]
            print(seed, kind, *(ascii(word)[:60] for word in calls.words), "->", ascii(result))
        show_tree(calls.top)
        os.close(calls.top)
        os.close(calls.file)
        os.chdir("..")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
