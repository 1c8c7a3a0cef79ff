"""What a front needs before the slow imports: a session's options, and the start of our other processes."""

from collections.abc import Callable

from byleave_broker import __version__
from byleave_broker.base import task_view
from byleave_broker.base.launch import Child, start, start_agent, start_executor
from byleave_broker.base.options import Options


def enter_task(options: Options, progress: Callable[[int, int], None]) -> Options:
    """Move this process into the task that `options` name, if any. It comes before any thread or child."""
    if options.task is None or task_view.current:
        return options
    from byleave_broker.tasks.entering import enter

    return enter(options, options.task, progress)


def has_task(workspace: str, name: str) -> bool:
    from byleave_broker.tasks.task import named

    return task_view.on_host(named, workspace, name).folder.exists()
