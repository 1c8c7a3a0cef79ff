"""The system calls that Python lacks. Each raises OSError. Numbers and flags are the kernel's own.

Some are in `os` or `signal`, but not in a Python that was built for an old glibc, as conda's is.
"""

import ctypes
import errno
import os
import select
import signal
import struct

from byleave_executor.linux.system_call import call, checked, libc

NEW_MOUNTS, NEW_UTS, NEW_IPC = 0x20000, 0x4000000, 0x8000000
NEW_USER, NEW_PID, NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, NO_PROGRAMS = 1, 2, 4, 8
DEATH_SIGNAL, DUMPABLE, SECCOMP, DROP_BOUND, SECURE_BITS, SUBREAPER, NO_NEW_PRIVILEGES = (
    1,
    4,
    22,
    24,
    28,
    36,
    38,
)

KEEP_CAPABILITIES = 8

HERE = -100
_EMPTY_PATH, _RECURSIVE, _PIDFD = 0x1000, 0x8000, 0x1000
PATH_MAX = 4096
"""A system call takes only paths of fewer bytes. A tree can still hold longer ones."""
_NO_SYMLINKS = 4
_OPENED = 0x20
_NO_FOLLOW, _INODE, _BIRTH = 0x100, 0x100, 0x800
_EXACT = struct.pack("QQQ", os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _NO_SYMLINKS)
_FOLDER = struct.pack("QQQ", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _NO_SYMLINKS)
_NEW_LISTENER, _WAIT_KILLABLE, _RESTART_UNRECEIVED = 8, 32, 64

# Calls added since Linux 5.1 have one number everywhere.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _OPENAT2, _MOUNT_SETATTR = (
    428,
    429,
    430,
    431,
    432,
    437,
    442,
)
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_MEMFD_CLOEXEC = 1
_WITHOUT_WAITING = 2
_OLDER = {
    "x86_64": {
        "clone": 56,
        "pivot_root": 155,
        "seccomp": 317,
        "renameat2": 316,
        "memfd_create": 319,
        "fstat": 5,
        "statx": 332,
    },
    "aarch64": {
        "clone": 220,
        "pivot_root": 41,
        "seccomp": 277,
        "renameat2": 276,
        "memfd_create": 279,
        "fstat": 80,
        "statx": 291,
    },
}

_PAGE, _SPAN, _ONE = ctypes.create_string_buffer(PATH_MAX), struct.Struct("PN"), ctypes.c_ulong(1)
_PAGE_VIEW, _OUR_SPAN = memoryview(_PAGE), _SPAN.pack(ctypes.addressof(_PAGE), PATH_MAX)
_OPEN_HOW_BYTES = ctypes.c_size_t(len(_FOLDER))


def _number(name: str) -> int:
    if (machine := os.uname().machine) not in _OLDER:
        raise OSError(f"Byleave runs on x86-64 and arm64, not on {machine}")
    return _OLDER[machine][name]


def clone(namespaces: int) -> int | None:
    """Fork into new namespaces. Gives a pidfd in the parent and None in the child."""
    pidfd = ctypes.c_int()
    ctypes.pythonapi.PyOS_BeforeFork()
    pid = -1
    try:
        pid = call(
            "clone", _number("clone"), namespaces | _PIDFD | signal.SIGCHLD, 0, ctypes.byref(pidfd), 0, 0
        )
    finally:
        (ctypes.pythonapi.PyOS_AfterFork_Parent if pid else ctypes.pythonapi.PyOS_AfterFork_Child)()
    return pidfd.value if pid else None


def unshare(namespaces: int) -> None:
    checked(libc.unshare(namespaces), "unshare")


def enter(namespace: int) -> None:
    checked(libc.setns(namespace, 0), "setns")


def prctl(option: int, first: int, second: object = None) -> None:
    checked(libc.prctl(option, ctypes.c_long(first), second, None, None), "prctl")


def set_capabilities(kept: int) -> None:
    checked(libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("II16x", kept, kept)), "capset")


def load_filter(program: bytes) -> None:
    code = ctypes.create_string_buffer(program, len(program))
    prctl(SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(code)))


def load_supervised_filter(program: bytes) -> int:
    """Gives the descriptor on which the filter's notices arrive."""
    code = ctypes.create_string_buffer(program, len(program))
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    flags = _NEW_LISTENER | _WAIT_KILLABLE
    try:
        return call("seccomp", _number("seccomp"), 1, flags | _RESTART_UNRECEIVED, described)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # Up to Linux 7.3, a handler without SA_RESTART makes a call that we have not yet received give EINTR.
    return call("seccomp", _number("seccomp"), 1, flags, described)


def new_inotify() -> int:
    return checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")


def watch_opens(inotify: int, path: str) -> int:
    return checked(libc.inotify_add_watch(inotify, os.fsencode(path), _OPENED), path)


def set_times(path: str, times: bytes | None) -> None:
    checked(libc.utimensat(HERE, os.fsencode(path), times, 0), "utimensat")


def open_exact(path: str, folder: int = HERE) -> int:
    """A handle on `path`, through no symlink. If `path` is one itself, the handle is on that."""
    if len(name := os.fsencode(path)) < PATH_MAX:
        return checked(libc.syscall(_OPENAT2, folder, name, _EXACT, _OPEN_HOW_BYTES), path)
    cut = name.rfind(b"/", 1, PATH_MAX)
    if cut < 0:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    above = open_exact(os.fsdecode(name[:cut]), folder)
    try:
        return open_exact(os.fsdecode(name[cut + 1 :]), above)
    finally:
        os.close(above)


def open_folder(path: str, start: int) -> int:
    """A handle on a folder. Any symlink on the way gives ELOOP."""
    return checked(libc.syscall(_OPENAT2, start, os.fsencode(path), _FOLDER, _OPEN_HOW_BYTES), path)


NO_REPLACE, EXCHANGE = 1, 2
"""The flags of `rename`."""


def rename(folder: int, name: str, new_folder: int, new_name: str, flags: int) -> None:
    call(name, _number("renameat2"), folder, os.fsencode(name), new_folder, os.fsencode(new_name), flags)


def memory_file(name: str) -> int:
    return call("memfd_create", _number("memfd_create"), name.encode(), _MEMFD_CLOEXEC)


def open_process(pid: int) -> int:
    """Gives a pidfd."""
    return call("pidfd_open", _PIDFD_OPEN, pid, 0)


def pid_of(process: int) -> int:
    with open(f"/proc/self/fdinfo/{process}", "rb") as file:
        facts = file.read().split()
    return int(facts[facts.index(b"Pid:") + 1])


def copy_descriptor(process: int, descriptor: int) -> int:
    return call("pidfd_getfd", _PIDFD_GETFD, process, descriptor, 0)


def raw_status(handle: int) -> bytes:
    """The kernel's `struct stat`, whose first 16 bytes are the device and the inode."""
    status = ctypes.create_string_buffer(144 if os.uname().machine == "x86_64" else 128)
    call("fstat", _number("fstat"), handle, status)
    return status.raw


def birth_of(path: str) -> bytes:
    """Its device, inode and time of birth, which no other file has. A symlink is not followed."""
    status = ctypes.create_string_buffer(256)
    call(path, _number("statx"), HERE, os.fsencode(path), _NO_FOLLOW, _INODE | _BIRTH, status)
    if not struct.unpack_from("I", status)[0] & _BIRTH:
        raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP), path)
    return status.raw[136:144] + status.raw[32:40] + status.raw[80:92]


def has_had_a_writer(fifo: int) -> bool:
    """For a FIFO that was opened for reading without waiting. Nothing is taken out of it."""
    reading, writing = os.pipe()
    try:
        # With no data, a copy fails while there is a writer, and is empty while there is none.
        if libc.tee(fifo, writing, ctypes.c_size_t(1), _WITHOUT_WAITING):
            return True
    finally:
        os.close(reading)
        os.close(writing)
    events = select.poll()
    events.register(fifo, select.POLLIN)
    return bool(events.poll(0))


def bind(socket: int, address: bytes) -> None:
    checked(libc.bind(socket, address, len(address)), "bind")


def read_memory(thread: int, address: int, size: int) -> bytes:
    """Up to the first page that cannot be read, and at most PATH_MAX bytes. For the cell's own thread."""
    theirs = _SPAN.pack(address, min(size, PATH_MAX))
    read = checked(libc.process_vm_readv(thread, _OUR_SPAN, _ONE, theirs, _ONE, None), "memory")
    return bytes(_PAGE_VIEW[:read])


def write_memory(thread: int, address: int, data: bytes) -> None:
    source = ctypes.create_string_buffer(data, len(data))
    ours, theirs = (struct.pack("PN", at, len(data)) for at in (ctypes.addressof(source), address))
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if checked(libc.process_vm_writev(thread, ours, one, theirs, one, no_flags), "memory") < len(data):
        raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))


def keep_mounts_private() -> None:
    checked(libc.mount(None, b"/", None, ctypes.c_ulong(0x4000 | 0x40000), None), "mount")


def new_mount(kind: str, attributes: int, **options: str | None) -> int:
    """A new filesystem, not yet attached. An option with None is a flag."""
    context = call(kind, _FSOPEN, kind.encode(), 1)
    try:
        for name, value in options.items():
            text = None if value is None else value.encode()
            call(kind, _FSCONFIG, context, int(text is not None), name.encode(), text, 0)
        call(kind, _FSCONFIG, context, 6, None, None, 0)
        return call(kind, _FSMOUNT, context, 1, attributes)
    finally:
        os.close(context)


def copy_mount(handle: int, attributes: int) -> int:
    """A bind of `handle` and of all mounts under it, not yet attached."""
    mount = call("open_tree", _OPEN_TREE, handle, b"", 1 | os.O_CLOEXEC | _EMPTY_PATH | _RECURSIVE)
    restrict_mount(mount, attributes, _RECURSIVE)
    return mount


def restrict_mount(mount: int, attributes: int, flags: int = 0) -> None:
    change = struct.pack("QQQQ", attributes, 0, 0, 0)
    call("mount_setattr", _MOUNT_SETATTR, mount, b"", _EMPTY_PATH | flags, change, len(change))


def attach(mount: int, onto: int) -> None:
    call("move_mount", _MOVE_MOUNT, mount, b"", onto, b"", 0x4 | 0x40)


def pivot(root: int) -> None:
    """Make `root` the root, and let go of the old one, as pivot_root(2) describes."""
    os.fchdir(root)
    call("pivot_root", _number("pivot_root"), b".", b".")
    checked(libc.umount2(b".", 2), "umount")
    os.chdir("/")
