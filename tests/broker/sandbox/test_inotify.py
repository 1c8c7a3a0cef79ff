"""The kernel frees an instance that was closed, although nobody waits for that."""

import select

from byleave_broker.sandbox.inotify import Inotify
from support.processes import eventually


def test_a_closed_instance_is_freed(tmp_path):
    with select.epoll() as poller:  # It forgets a file once the last reference to that has gone.

        def is_alive():
            with open(f"/proc/self/fdinfo/{poller.fileno()}") as facts:
                return "tfd:" in facts.read()

        events = Inotify()
        events.add(str(tmp_path))
        poller.register(events.fileno())
        assert is_alive()
        events.close()
        eventually(lambda: not is_alive())
