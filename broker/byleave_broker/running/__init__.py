"""Runs a call that was allowed, and judges what it changes and where it connects."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "programs",  # An MCP server or a wrapped agent starts.
    "refused_writes",  # A job's write is refused.
    "review_changes",  # A command runs on a stage.
    "staged",  # The same.
    "test_runners",  # A check runs, or a mask may hide tests.
    "network_changes",  # The policy changes, or a call publishes a port.
    "network_gate",  # A job or a web tool connects, or a question names a host.
    "guess_denials",  # A command fails, or its output tells of a refusal.
    "host_services",  # A job has a network, and someone can be asked.
    "hidden_tests",  # A path of the workspace is masked.
    "guarded_writes",  # A job writes a path that a rule may cover, or a symlink.
    "remasking",  # A guarded path appears or is replaced.
    "marker_guard",  # A write or an edit holds the marker of a masked value.
    "linked_writes",  # A file tool writes a file that has hard links.
    "bulk_writes",  # A stage is applied, or a command has leave to write an exact path.
    "git_changes",  # A call changes git's own files.
    "earlier_versions",  # A write was approved, or names the version that was read.
    "losses",  # Undo cannot keep what a call replaces.
    "job_calls",  # A call reads or stops a job, or its output needs pages.
    "tool_context",  # A tool leads its own job, as the web tools do.
    "publishing",  # The policy or a call publishes a port.
    "previews",  # A question is about a write.
    "background",  # A command runs in the background.
    "plain_commands",  # A command that is for a stage does not run on one.
    "kept_variables",  # A `bash` call exports a variable.
    "cut_short",  # A command meets a limit, or leaves processes behind.
)
