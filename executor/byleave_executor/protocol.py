"""What the broker asks of the executor. They share only this and the change log. All paths are absolute.

These are named tuples, since dataclasses would add a quarter to the executor's start.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

MESSAGE, OUTPUT, QUESTION, NEWS = b"m", b"o", b"q", b"n"
"""The first byte of a frame to the broker: a reply, a command's output, or JSON about the running job."""

Permit = Literal["yes", "secret", "show", "no"]
"""Whether a job may change a path. With `secret` it may, but the content must not be kept. With `show`,
that depends on the new content."""

NEW_RULES, END_LOG = 1, 1 << 32
"""What the broker adds to a job's eventfd."""

HOST_NETWORK = "host"
"""As a layout's `network`, where there are no namespaces: the host's own, with nothing decided."""

CELL_MARK = 10
"""RLIMIT_LOCKS, which Linux has not enforced since 2.4. Each cell sets it to 0. Its processes inherit that,
and cannot raise it again, so Byleave's sockets know a job's processes by it."""

MAX_EARLIER = 4 << 20
"""Of one earlier version of a file, in bytes."""

MAX_DIFF, MAX_RECORDED_DIFF, MAX_DIFFED_FILE = 256 << 10, 124 << 10, 1 << 20
"""In bytes: a diff to show, one for the ledger before its summary of the rest, and a file to compare."""

NO_NAMESPACES = {
    1: "user namespaces cannot be made",
    2: "user namespaces can be made, but carry no capabilities",
    3: "a new /proc cannot be mounted",
}
"""Why a host cannot have the full tier, by the step that failed."""

GENERATED = "/run/byleave"
"""Where a job finds the files of our making."""
SHELL_START = f"{GENERATED}/bash-start"

REPORT = 193
"""A descriptor that no script is likely to use."""


class Bind(NamedTuple):
    """A host path shown at another place, such as a cache folder at `~/.cache`."""

    source: str
    target: str
    writable: bool = False
    throwaway: bool = False
    """It can be written, but no later job sees that."""


class Overlay(NamedTuple):
    """A folder whose changes go to `upper`. The broker makes `upper` and `work`, and reads `upper`."""

    target: str
    upper: str
    work: str
    lower: str = ""
    """The host folder beneath, if that is not `target`."""
    copy: str = ""
    """A copy of `target` that lies beneath in its place, since `target` holds a mount."""


class Limits(NamedTuple):
    """Limits of one job. None means no limit."""

    memory_bytes: int | None = None
    processes: int | None = None
    cpu_secs: int | None = None
    file_bytes: int | None = None
    temp_bytes: int | None = None


class Layout(NamedTuple):
    """How a cell is set up. Equal layouts share warm cells.

    A deeper entry wins over a shallower one. At the same path, a mask wins over a seal, and a seal
    over a write. A path that has gone is left out; one that now crosses a symlink fails the cell.
    """

    kind: Literal["command", "file"]
    """No program ever runs in a file cell."""
    home: str
    scratch: str
    """A host folder whose `tmp` and `home` become /tmp and the home. Empty for fresh, empty ones."""
    keep_scratch: bool = False
    """Whether writes to the scratch space last. If not, no later job sees them."""
    network: str = ""
    """The name of the network that it shares with other cells. Empty for one of its own."""
    sockets: tuple[str, ...] = ()
    """Where nothing can be mounted: the host's Unix sockets that it may reach."""
    devices: tuple[str, ...] = ()
    """The host's character devices that it has beside the usual ones."""
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    binds: tuple[Bind, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    """A cell with any runs one job, and is gone when that ends."""
    seals: tuple[str, ...] = ()
    """Read-only paths inside writable folders. Their ancestors cannot be renamed."""
    masks: tuple[str, ...] = ()
    """Paths that give EACCES. Their ancestors cannot be renamed."""
    stand_ins: tuple[tuple[str, str], ...] = ()
    """Masked files that read as a text instead, as (path, text)."""
    guards: tuple[tuple[str, str], ...] = ()
    """Where nothing can be mounted: programs, each with the script that says whether it may run directly."""
    supervised: tuple[str, ...] = ()
    """The folders of `write` that are the host's own. Each change in them is checked and logged."""
    holds_reads: bool = False
    """Where nothing can be mounted: the cell opens each file that its job reads, and so keeps the masks."""
    borrowed: tuple[str, ...] = ()
    """Where nothing can be mounted: its own names in the host's /tmp, and the spares for new ones."""
    terminal: str = ""
    """Where nothing can be mounted: the pty that the broker has made for the job."""
    news: str = ""
    """Where nothing can be mounted: a file of later masks and seals. A line is `[path, guard, stand-in]`."""
    lock: str = ""
    """A file of the host. The cells that lock it never move a folder while another is changing a path."""
    secret_names: str = ""
    """A regular expression. A held open of a file with such a lower-case name waits until it is masked."""
    lasting: bool = False
    """Without mounts: its job runs in the background."""
    links: tuple[tuple[str, str], ...] = ()
    """Symlinks to make, as (path, target), such as /bin to usr/bin."""
    files: tuple[tuple[str, str], ...] = ()
    """Read-only files to make, as (path, text), such as /etc/hosts. One that starts with `#!` can run."""
    limits: Limits = Limits()
    temporary: tuple[str, ...] = ()
    """The folders that count against `limits.temp_bytes`."""
    ahead: bool = False
    """No job waits for it yet."""

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Layout":
        binds = tuple(Bind(*each) for each in value["binds"])
        overlays = tuple(Overlay(*each) for each in value["overlays"])
        value.update(binds=binds, overlays=overlays, limits=Limits(*value["limits"]))
        return cls(**value)


class CommandJob(NamedTuple):
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    terminal: bool = False
    """Its stdin is a pty of the broker's making, which becomes its controlling terminal."""
    lasting: bool = False
    """It runs beside the person's work for long, as a server does."""
    reports: bool = False
    """As it ends, it writes its variables to `REPORT`, as `env -0` does."""
    pipe: tuple[tuple[str, ...], ...] = ()
    """Further programs, each of which reads what the one before it writes."""

    @property
    def line(self) -> str:
        """The words of all its programs, to search for a tool's name."""
        return " ".join(sum(self.pipe, self.argv))


class Exit(NamedTuple):
    code: int
    """The exit status, or 128+N for signal N. 126 or 127 if the program could not start."""
    leftovers: int = 0
    """Processes that were still running, and were ended."""
    limit: str = ""
    """The field of `Limits` that it is known to have hit."""
    stand_ins: tuple[str, ...] = ()
    """The masked files whose stand-ins it opened."""
    exported: tuple[str, ...] = ()
    """Of the variables that it reported, `NAME=value` for each that changed and `NAME` for each that went."""
    hunks: Mapping[str, str] = {}
    """For each changed text file, by `OLD:NEW`, its digests in the log or `-` for no file. Past its limit
    only `[not shown: -2 +1 lines]` is given, and for a new file nothing."""


class FileJob(NamedTuple):
    """A call of one function in `byleave_executor.files`. Paths in `args` are resolved already."""

    function: str
    args: dict[str, Any]
    workspace: str
    """Paths in the output are shown relative to this."""
    hidden: tuple[str, ...] = ()
    """Masked paths, which a search skips and counts."""
    output_bytes: int = 32768
    own_limit: int = 0
    """If set, the broker gives it as `output_bytes` in the place of the policy's."""
    preview: bool = False
    """Change nothing; give the diff, and the snapshot that it is based on."""
    expect: str | None = None
    """The snapshot that a preview gave. After a change, only an edit of other lines goes on."""
    earlier: tuple[str, ...] = ()
    """Versions of the file, in base64, that `expect` or an edit's `snapshot_id` may name."""
    spare: str = ""
    """From the call's log: how the name of a write's temporary file starts."""


class FileOutcome(NamedTuple):
    ok: bool
    output: str
    notes: tuple[str, ...] = ()
    data: Mapping[str, Any] = {}
    change: Literal["added", "modified", "deleted"] | None = None
    diff: str = ""
    snapshot: str | None = None
    """Of the file before the change."""
    content: str = ""
    """From the preview of an edit: the file in base64, to come back in `earlier`."""
