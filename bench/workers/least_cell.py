"""The least that a cell in Python could do about a job's sockets: python least_cell.py STEP COMMAND...

It confines nothing, keeps no table of ports, and serves one process. Each step adds to the one before:
  filter  a seccomp filter that holds nothing
  hold    the calls on sockets are held, and each goes ahead unseen
  twins   it makes each socket, binds, listens and connects on a twin of it, and looks each listener up
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
import threading
from contextlib import suppress

from byleave._seccomp import ALLOW, NOTIFY, Filter, number_of
from byleave_executor.linux import kernel
from byleave_executor.linux.landlock.network.processor import Processor
from byleave_executor.linux.notices import _ADD_DESCRIPTOR, _RECEIVE, _SEND, _SET_FLAGS
from byleave_executor.linux.syscalls import _on_sockets
from byleave_executor.linux.system_call import libc
from byleave_executor.socket_lookups import SocketLookups

NOTICE, ADDITION = struct.Struct("8sI4xi12x3Q24x"), struct.Struct("8sIIII")
GO_AHEAD, DONE = struct.Struct("qiI").pack(0, 0, 1), struct.Struct("8s8xi4x")
SOCKET, BIND, LISTEN, CONNECT = map(number_of, ("socket", "bind", "listen", "connect"))


def program_for(step):
    rules = Filter(ALLOW)
    for name, *conditions in () if step == "filter" else _on_sockets():
        rules.add(NOTIFY, name, *conditions)
    rules.write(file := kernel.memory_file("filter"))
    return os.pread(file, 1 << 16, 0)


def let_through(listener):
    while True:
        fcntl.ioctl(listener, _RECEIVE, notice := bytearray(NOTICE.size))
        fcntl.ioctl(listener, _SEND, notice[:8] + GO_AHEAD)


def use_twins(listener):
    twins, lookups, processor, descriptors, memory = {}, SocketLookups(), Processor(), None, None
    while True:
        fcntl.ioctl(listener, _RECEIVE, notice := bytearray(NOTICE.size))
        which, pid, call, first, second, third = NOTICE.unpack(notice)
        if call == SOCKET and first in (socket.AF_INET, socket.AF_INET6) and second & socket.SOCK_STREAM:
            processor.note_socket(pid)
            made = socket.SocketType(first, second, third)
            twins[b"socket:[%d]" % os.fstat(made.fileno()).st_ino] = made
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytearray(ADDITION.pack(which, 2, made.fileno(), 0, 0)))
            continue
        if call not in (BIND, LISTEN, CONNECT) or not twins:
            fcntl.ioctl(listener, _SEND, notice[:8] + GO_AHEAD)
            continue
        descriptors = descriptors or os.open(f"/proc/{pid}/fd", os.O_PATH)
        memory = memory or os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        name, error = os.readlink(b"%d" % first, dir_fd=descriptors), 0
        if call == BIND:
            if libc.bind(twins[name].fileno(), os.pread(memory, third, second), third):
                error = ctypes.get_errno()
        elif call == LISTEN:
            (twin := twins.pop(name)).listen(second)
            twin.close()
        else:
            lookups.listener("127.0.0.1", port := int.from_bytes(os.pread(memory, third, second)[2:4]))
            error = (twin := twins.pop(name)).connect_ex(("127.0.0.1", port))
            twin.close()
        fcntl.ioctl(listener, _SEND, bytearray(DONE.pack(which, -error)))


def answer(step, listener):
    fcntl.ioctl(listener, _SET_FLAGS, 1)  # The caller and we take turns on one processor.
    with open(listener), suppress(FileNotFoundError):  # The command has ended.
        (use_twins if step == "twins" else let_through)(listener)


def main():
    _, step, *command = sys.argv
    program, (ours, theirs) = program_for(step), socket.socketpair()
    if not (child := os.fork()):
        kernel.prctl(kernel.NO_NEW_PRIVILEGES, 1)
        socket.send_fds(theirs, [b"."], [kernel.load_supervised_filter(program)])
        os.execvp(command[0], command)
    threading.Thread(target=answer, args=(step, *socket.recv_fds(ours, 1, 1)[1]), daemon=True).start()
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main()
