"""Starting the executor, which a front may do before it has loaded any library."""

from byleave_broker.base.launch import start_executor
