"""What each call changed, kept so that it can be taken back."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "history",  # The store is past its limits, the rules for secrets change, or an edit merges.
    "comparing",  # A command is killed, or the broker applies its changes.
    "spares",  # A call may have been cut while it had a temporary file.
    "package_file",  # A command changes installed packages.
)
