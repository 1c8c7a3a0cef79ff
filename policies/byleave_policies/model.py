"""The values that go into a decision and come out of it. All paths are absolute."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

Nature = Literal["read", "write", "execute", "network", "tool", "request", "push", "login", "device"]
OF_A_REQUEST = ("request", "push")
"""The natures that are decided for each request to a host."""
PUBLISH = "publish:"
"""With a port after it, the name under which rules on tools decide whether it may be published."""
Verdict = Literal["allow", "ask", "deny"]

Guard = Literal["mask", "seal"]
"""What a cell does to an existing path: hides it, or keeps it read-only."""


class Place(Struct, frozen=True):
    """Where a policy applies."""

    workspace: str
    home: str
    readable: tuple[str, ...] = ()
    """System folders and toolchains, which need no rule to be read."""
    own: tuple[str, ...] = ()
    """Byleave's config and state: denied whatever any rule says."""
    runtime: tuple[str, ...] = ()
    """Byleave's program files: never writable, whatever any rule says."""
    git: tuple[str, ...] = ()
    """Git folders of the workspace that lie outside it. They are judged and guarded as part of it."""
    origin: "Place | None" = None
    """If the workspace is a task: the place that it is a copy of, which may have the same path."""
    hooks: tuple[str, ...] = ()
    """The folders in it that git's `core.hooksPath` names."""
    added: "tuple[Place, ...]" = ()
    """The further folders that have a workspace's rules, each as a place of its own."""

    @property
    def folders(self) -> tuple[str, ...]:
        """The workspace, then the added folders."""
        return (self.workspace, *[each.workspace for each in self.added])

    @property
    def project(self) -> tuple[str, ...]:
        """The workspace first. Then the added folders, and the git folders that lie outside all of those."""
        within = tuple(f"{folder}/" for folder in self.folders)
        git = (folder for each in (self, *self.added) for folder in each.git)
        return (*self.folders, *dict.fromkeys(each for each in git if not each.startswith(within)))

    @property
    def only_read(self) -> tuple[str, ...]:
        """Of the project, what a task has no copy of, and so could not write under review."""
        if self.origin is None:
            return ()
        copied = (self.workspace, self.origin.workspace)
        within = tuple(f"{folder}/" for folder in copied)
        return tuple(each for each in self.project if not f"{each}/".startswith(within))

    @property
    def persons_workspace(self) -> str:
        return (self.origin or self).workspace


@dataclass(frozen=True, slots=True)
class Facet:
    """One thing that a call needs."""

    nature: Nature
    resource: str
    """A resolved path, a command's text, `host:port`, `unix:PATH`, a request, a push or a name."""
    via: tuple[str, ...] = ()
    """The path as it was spelt before each symlink was followed. A deny on any of them counts."""
    scratch: bool = False
    """The path lies in the session's own /tmp or home, not on the host."""
    absent: bool = field(default=False, compare=False)
    """The host has nothing at the path, so a word that merely looks like it is worth no question."""
    in_cell: bool = field(default=False, compare=False)
    """It is opened in a cell, where a file of settings with a login has a stand-in."""


Resolve = Callable[[Nature, str], Facet]
"""Turns an absolute path, with its `..` and symlinks, into a facet. The broker supplies it."""
PathMatches = Callable[[str, str], bool]
"""Whether a glob, as written in the policy, matches an absolute path."""


class Request(Struct, frozen=True):
    """A call as policy sees it. A command gives `script` or `argv`; its `facets` are its `needs`."""

    tool: str
    facets: tuple[Facet, ...] = ()
    script: str | None = None
    argv: tuple[str, ...] | None = None
    cwd: str = ""
    env: tuple[tuple[str, str], ...] = ()
    spellings: tuple[tuple[str, ...], ...] = ()
    """The ways in which a person would type `argv`, for a tool that makes it up. Rules go by these."""
    staged: bool = False
    """Its facets are what a command has changed on a stage."""
    by_local_git: bool = False
    """That command was local git and nothing else."""
    pipe: tuple[tuple[str, ...], ...] = ()
    """The programs that the output of `argv` goes through."""


class Reason(Struct, frozen=True):
    rule: str
    """`file:line`, or the name of something built in."""
    reason: str


class Scope(Struct, frozen=True, order=True):
    """What a grant covers. Paths in the workspace are relative to it, so a scope fits any checkout."""

    nature: Nature
    resource_kind: Literal["path", "command", "host", "tool", "request"]
    resource: str
    scope: Literal["path", "host", "exact", "template", "program", "folder", "git", "edits"]
    """The last four are the wider kinds, which answer no ask rule."""
    tool: str = ""
    """The tools that an exact path or command is for, with commas between them. Empty for any."""
    cwd: str = ""
    """The folder of a command, if that is not the workspace."""


ALL_EDITS = Scope("write", "path", "all edits", "edits")
LOCAL_GIT = Scope("execute", "command", "local git", "git")


class Ruling(Struct, frozen=True):
    """The decision on one facet."""

    facet: Facet
    verdict: Verdict
    reasons: tuple[Reason, ...]
    fix: str = ""
    """The smallest change that would allow it. Set unless it is allowed."""
    expected: bool = False
    scope: Scope | None = None
    """What an answer "for the session" would grant. Set for an ask, and for one that a grant answered."""
    wider: tuple[Scope, ...] = ()
    """Other scopes that would answer the ask. A folder's stands for those around it too."""


class Authority(Struct, frozen=True):
    """What a job gets if the call goes ahead."""

    workspace: Literal["read", "write", "stage"] = "read"
    read: tuple[str, ...] = ()
    """Exact paths of the call that a cell would not show otherwise: outside, or under an ask rule."""
    write: tuple[str, ...] = ()
    """Exact paths of the call that a cell would not let it write otherwise."""
    write_globs: tuple[str, ...] = ()
    """What templates let it write, when `workspace` is `read`. As written in the policy."""
    online: bool = False
    """Whether a connection is put to the policy. If not, it can reach only `network`."""
    network: tuple[str, ...] = ()
    """Host patterns that come with the call, from its `needs` or its templates."""
    reveal: tuple[str, ...] = ()
    """Secrets that its templates let it read. Globs, as written in the policy."""
    devices: tuple[str, ...] = ()
    """The host's devices that its `needs` name."""

    @property
    def is_plain(self) -> bool:
        """Whether the job may share scratch space and a network with the session's other plain ones."""
        return self.workspace == "write" and not self.reveal


class Decision(Struct, frozen=True):
    """The strictest ruling decides. For an ask, `authority` is what a yes would give."""

    verdict: Verdict
    rulings: tuple[Ruling, ...]
    authority: Authority
    descriptions: tuple[str, ...] = ()
    """One line for each thing that the call does, such as `run git log -3 in orchard/`."""
    local_git: bool = False
    """It is staged, and runs nothing but local git and inspection."""

    @property
    def deciding(self) -> tuple[Ruling, ...]:
        """The rulings that gave the verdict."""
        return tuple(ruling for ruling in self.rulings if ruling.verdict == self.verdict)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """What an answer "for the session" grants. The question and preflight both show this."""
        asked = self.deciding if self.verdict == "ask" else ()
        return tuple(dict.fromkeys(ruling.scope for ruling in asked if ruling.scope))
