"""What a front needs before the slow imports: a session's options, and the start of our other processes."""

from byleave_broker import __version__
from byleave_broker.base.launch import Child, start, start_agent, start_executor
from byleave_broker.base.options import Options
