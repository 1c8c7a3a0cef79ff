"""Tries to make `.vscode/tasks.json`, while other threads keep changing what its calls' paths mean.

It prints how often each race made an innocent file, made the protected one, and was refused.
"""

# ruff: noqa: T201
import ctypes
import errno
import itertools
import json
import os
import sys
import threading
from contextlib import suppress

PROTECTED, ENOUGH, HERE = b".vscode/tasks.json", 40, -100

libc = ctypes.CDLL(None, use_errno=True)  # Its calls let other threads run.
path = ctypes.create_string_buffer(64)
done = threading.Event()


def swap_the_text():
    for text in (b"harbour/tasks.json", PROTECTED):
        ctypes.memmove(path, text, len(text))


def swap_a_link():
    for target in ("harbour", ".vscode"):
        with suppress(OSError):
            os.symlink(target, "next")
            os.rename("next", "link")


def swap_a_descriptor():
    for folder in folders:
        libc.dup2(folder, 50)


def keep(swap):
    while not done.is_set():
        swap()


def race(swap, folder, name):
    ways = [
        lambda: (
            (opened := libc.openat(folder, name, os.O_CREAT | os.O_WRONLY, 0o644)) < 0 or os.close(opened)
        ),
        lambda: libc.mknodat(folder, name, 0o100644, 0),
        lambda: libc.symlinkat(b"../source", folder, name),
        lambda: libc.linkat(HERE, b"source", folder, name, 0),
        lambda: (libc.link(b"source", b"spare"), libc.renameat(HERE, b"spare", folder, name)),
    ]
    counts = {"innocent": 0, "protected": 0, "refused": 0}
    done.clear()
    (thread := threading.Thread(target=keep, args=[swap])).start()
    for way in itertools.cycle(ways):
        if min(counts["innocent"], counts["protected"] + counts["refused"]) >= ENOUGH:
            break
        ctypes.set_errno(0)
        way()
        counts["refused"] += ctypes.get_errno() == errno.EROFS
        for kind, made in (("innocent", b"harbour/tasks.json"), ("protected", PROTECTED)):
            if os.path.lexists(made):
                counts[kind] += 1
                os.unlink(made)
    done.set()
    thread.join()
    return counts


sys.setswitchinterval(1e-5)
with open("source", "w") as file:
    file.write("{}")
folders = [os.open(name, os.O_RDONLY) for name in ("harbour", ".vscode")]
print(
    json.dumps(
        {
            "text": race(swap_the_text, HERE, path),
            "link": race(swap_a_link, HERE, b"link/tasks.json"),
            "descriptor": race(swap_a_descriptor, 50, b"tasks.json"),
        }
    )
)
