"""Logs a command's changes where the broker makes them for it: from a stage, or from an outbox."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from byleave_broker.changes.looking import look, walk
from byleave_broker.changes.undo import package_file
from byleave_broker.changes.undo.store import Writing
from byleave_broker.running.call_log import CallLog, to_the_end
from byleave_executor.job_log import JobLog


@asynccontextmanager
async def writing(
    log: CallLog, paths: Collection[str], *, deep: bool = False
) -> AsyncIterator[Callable[[str], str]]:
    """As `CallLog.writing`, once the command has ended. With `deep`, a new folder comes with its content."""
    file = await log.open()
    file.writer = writer = JobLog(file.descriptor, log.roots, begin_packages=lambda: package_file.begin(file))
    async with log.writing(paths):
        try:
            yield writer.spare_for
        finally:
            await to_the_end(_note_contents, file, writer, paths if deep else ())


def _note_contents(file: Writing, writer: JobLog, tops: Collection[str]) -> None:
    for top in tops:
        if (found := look(top)) and found.is_folder:
            inner = [path for path, _ in walk(top)]
            writer.added(inner)
            file.after(inner)
