"""Starts the agent. It needs only the standard library, so a front can call it before its slow imports."""

from byleave_broker import launch


def start_agent() -> launch.Child:
    """Call it on the main thread: the kernel kills the agent when the thread that started it ends."""
    return launch.start("byleave_agent.main")
