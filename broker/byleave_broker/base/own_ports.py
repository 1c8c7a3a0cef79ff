"""Ports of the host's loopback on which a person can give permission, so that no job may reach them.

The mark of such a port is an abstract socket. Like the port itself, that is the same for every user and state
folder of a network, and goes with its process. A false mark can only close a port.
"""

import socket


def _mark(port: int) -> str:
    return f"\0byleave-own-port-{port}"


def reserve_port(port: int) -> socket.socket:
    """Call it before listening. The port is reserved until the result is closed."""
    mark = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        mark.bind(_mark(port))
    except OSError:
        mark.close()
        raise
    return mark


def is_reserved(port: int) -> bool:
    """Any other error than "nobody is there" is raised."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(_mark(port))
        except ConnectionRefusedError:
            return False
    return True
