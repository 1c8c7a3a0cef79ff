"""The C library's ways to start a process, where those of some Pythons will not do."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from functools import cache

_DEFAULT_SIGNALS, _NEW_SESSION = 0x04, 0x80
_Opaque = ctypes.c_uint64 * 128
"""Room for any of the library's structures, of which the largest takes 336 bytes."""
_libc = ctypes.PyDLL(None, use_errno=True)


def spawn(
    argv: Sequence[str], env: Mapping[str, str], streams: Mapping[int, int], *, terminal: bool = False
) -> int:
    """Start a program in a new session, by the PATH of `env`, and give its id. Raises OSError.

    `streams` gives each of its descriptors a source, and every signal gets its default action.
    A Python that was built for an old glibc cannot ask for the new session.

    With `terminal`, the process first opens its stdin again for reading, which makes that the session's
    controlling terminal. The calling thread waits meanwhile, so its filter must not hold such an open.
    """
    words, pid = _strings(argv), ctypes.c_int()
    settings = _actions(terminal, *streams.items()), _ATTRIBUTES, words, _variables.of(env)
    if error := _libc.posix_spawnp(ctypes.byref(pid), words[0], *settings):
        raise OSError(error, os.strerror(error), argv[0])
    return pid.value


def fork() -> int:
    """As `os.fork`, but it opens no file. From Python 3.12, that reads /proc to count the threads.

    The thread that starts jobs would wait for ever at an open, since the cell waits for that thread.
    """
    ctypes.pythonapi.PyOS_BeforeFork()
    pid: int = _libc.fork()
    error = ctypes.get_errno()
    if pid:
        ctypes.pythonapi.PyOS_AfterFork_Parent()
    else:
        ctypes.pythonapi.PyOS_AfterFork_Child()
    if pid < 0:
        raise OSError(error, os.strerror(error))
    return pid


def _attributes() -> "ctypes.Array[ctypes.c_uint64]":
    attributes, signals = _Opaque(), _Opaque()
    _libc.sigfillset(signals)
    if error := (
        _libc.posix_spawnattr_init(attributes)
        or _libc.posix_spawnattr_setsigdefault(attributes, signals)
        or _libc.posix_spawnattr_setflags(attributes, _DEFAULT_SIGNALS | _NEW_SESSION)
    ):
        raise OSError(error, os.strerror(error))
    return attributes


_ATTRIBUTES = _attributes()


@cache  # The same few numbers come round again.
def _actions(terminal: bool, *streams: tuple[int, int]) -> "ctypes.Array[ctypes.c_uint64]":
    actions = _Opaque()
    error = _libc.posix_spawn_file_actions_init(actions)
    if terminal:
        pty = b"/proc/self/fd/%d" % dict(streams)[0]
        error = error or _libc.posix_spawn_file_actions_addopen(actions, 0, pty, os.O_RDONLY, 0)
    for number, source in streams:
        if source:
            error = error or _libc.posix_spawn_file_actions_adddup2(actions, source, number)
    if error:
        raise OSError(error, os.strerror(error))
    return actions


class _Variables:
    """Most jobs have the variables of the one before."""

    def __init__(self) -> None:
        self._last: Mapping[str, str] | None = None

    def of(self, env: Mapping[str, str]) -> "ctypes.Array[ctypes.c_char_p]":
        if env is not self._last:
            os.putenv("PATH", env.get("PATH", os.defpath))  # The search uses ours.
            self._array, self._last = _strings([f"{name}={value}" for name, value in env.items()]), env
        return self._array


_variables = _Variables()


def _strings(texts: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    if "\0" in "".join(texts):
        raise ValueError("embedded null byte")
    return (ctypes.c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))
