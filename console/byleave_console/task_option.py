"""`--task NAME`: enters the task, with a progress bar while it is made."""

from byleave_broker.api.workspace import Options, entering, find_workspace


def in_task(options: Options, *, make: bool = True) -> Options:
    """Enter the task that `options` name, if any. From then on, the workspace's path may lead to it.

    Without `make`, the workspace stands for a task that is not there yet, since that would be its copy.
    """
    if options.task is None:
        return options
    from byleave_console.terminal.progress import progress_bar

    if not make and not entering.has_task(find_workspace(options.workspace), options.task):
        return options
    with progress_bar(f"Making the task {options.task}") as progress:
        return entering.enter(options, progress)
