"""What the settings reader finds for a broker. All of it is plain data."""

from typing import Any

from msgspec import Struct

from byleave_broker.base import task_view
from byleave_broker.settings.carried.model import Carried
from byleave_broker.settings.policy_sources import Seen
from byleave_executor.protocol import Limits
from byleave_policies.globs import Anchored
from byleave_policies.model import Guard, Scope
from byleave_policies.policy import Policy


class TaskPaths(Struct, frozen=True):
    """Of a `TaskView`, what the policy depends on."""

    name: str
    root: str
    origin: str
    started_in: str

    @staticmethod
    def current() -> "TaskPaths | None":
        task = task_view.current
        return TaskPaths(task.name, task.root, task.origin, task.started_in) if task else None


class GitGuard(Struct, frozen=True):
    """What stands in for git in a cell. The broker adds what depends on the profile."""

    paths: tuple[str, ...]
    script: str
    words: dict[str, str]
    """To fill into the script."""
    facts: dict[str, Any]
    """For `git_shim.cell_setup`."""
    protected: str
    denied: str
    """Two more of those facts. They hold thousands of strings, so they are written as JSON only once."""
    config: str
    ignored: str
    files: dict[str, str]


class Git(Struct, frozen=True):
    guard: GitGuard | None
    """None if the user has no git."""
    signing: dict[str, str]
    """The settings on it, with the repository's. Empty if git signs nothing."""
    has_the_users_key: bool
    agent: str | None = None
    """If git signs: the socket of the agent that holds the key, or nothing if none is known."""


class View(Struct, frozen=True):
    """What every cell of a broker sees of the host. `host_view` adds what the reader cannot know."""

    system: tuple[str, ...]
    """System folders and toolchains."""
    project: tuple[str, ...]
    """The workspace, the added folders unless it is a task, and their git folders that lie elsewhere."""
    also_read: tuple[str, ...]
    """Outside paths that allow rules name."""
    also_write: tuple[str, ...]
    watched: tuple[str, ...]
    """The outermost of those three."""
    masks: dict[str, Guard]
    """In `system`."""
    links: tuple[tuple[str, str], ...]
    link_cuts: list[tuple[Anchored, str]]
    files: tuple[tuple[str, str], ...]
    carried: Carried
    named: tuple[str, ...]
    """The paths that carried settings name."""
    env: dict[str, str]
    withheld: tuple[str, ...]
    """The variables of `env` that are keys of ours, whose values the reader was not told."""
    limits: Limits
    git: Git


class Findings(Struct, frozen=True):
    policy: Policy
    digest: str
    ceilings: dict[str, str]
    """The fingerprint of each, by its path."""
    passed: tuple[Scope, ...]
    """What a pass grants to each session."""
    answered: tuple[Scope, ...]
    """Those that a person gave, and that so answer a ceiling's asks."""
    warnings: tuple[str, ...]
    self_granting: tuple[str, ...]
    """More warnings, for a headless session."""
    sources: dict[str, Seen]
    host: View
    checks: list[tuple[str, str]] | None
    """The project's, for the built-in agent. None in a task, whose base a reader cannot see."""
    memory: str
    """For the next reader. The broker keeps it unread."""
