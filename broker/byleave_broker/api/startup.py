"""The start of our other processes, which a front may do before it has loaded any library."""

from typing import TYPE_CHECKING

from byleave_broker import __version__
from byleave_broker.base.launch import Child, start, start_agent, start_executor
from byleave_executor.linux.system_call import close_from

if TYPE_CHECKING:
    from byleave_broker.base.options import Options
    from byleave_broker.reader.process import Reader


def start_reader(options: "Options", *, notes_looks: bool = False) -> "Reader":
    """After `entering.enter`. What both sides need is imported here, once, before the reader is forked."""
    from byleave_broker.reader import process

    return process.start_reader(options, notes_looks=notes_looks)
