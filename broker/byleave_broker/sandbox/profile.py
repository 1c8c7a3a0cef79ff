"""All that one job may touch, as rules. How they are enforced is up to a back end."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from byleave_broker.base.paths import inside_any
from byleave_broker.sandbox import stages
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.settings.carried.model import Carried
from byleave_executor.protocol import Limits


class Folder(NamedTuple):
    """A folder of ours that a job finds at another path."""

    path: str
    source: str
    writable: bool


class Profile(Struct, frozen=True, eq=False, weakref=True):
    """A deeper rule wins over a shallower one. At one path, a denial wins. All paths are absolute."""

    kind: Literal["command", "file"]
    """A file job is our own code, and can run no program."""
    home: str
    scratch: Scratch
    scratch_use: Literal["keep", "discard", "none"]
    """What becomes of its writes to the session's /tmp, home and caches. With `none` it has empty ones."""
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    write_files: tuple[str, ...] = ()
    """Exact paths that it may make, replace or remove, although it may write nothing beside them."""
    deny_read: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    stand_ins: tuple[tuple[str, str], ...] = ()
    """Files of `deny_read` that read as a text, and not as an error."""
    shown: frozenset[str] = frozenset()
    """Those of them whose text is the real one."""
    secret_names: str = ""
    """A regular expression. A held open of a file with such a lower-case name waits until it is masked."""
    lock: str = ""
    """The file by which jobs and the broker take turns at changing the workspace."""
    sockets: tuple[tuple[str, str], ...] = ()
    """The host's Unix sockets that it may reach: the path that it uses, and the real one."""
    devices: tuple[str, ...] = ()
    """The host's character devices that it may open and control."""
    network: str = ""
    """The name of the network that it shares with other jobs. Empty for one of its own."""
    empty_home: bool = False
    """It takes no settings from the session's home, where a job with less authority could have left some."""
    folders: tuple[Folder, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    """The symlinks by which readable folders are known, such as /bin, each with its target."""
    files: tuple[tuple[str, str], ...] = ()
    """Read-only files of our making, such as git's settings, each with its text. One with `#!` can run."""
    carried: Carried = field(default_factory=Carried)
    """The person's settings for its home, and downloads for its caches."""
    limits: Limits = Limits()
    stage: "stages.Stage | None" = None
    staged_scratch: tuple[str, ...] = ()
    """Of /tmp and the home, those whose changes go with the stage."""
    cache: str = ""
    """A lasting folder that it has in place of the workspace's caches, and may write."""
    generation: int = 0
    """Rises whenever a denied path comes, goes or is replaced."""
    reusable: bool = False
    """Whether it stays true for as long as its generation does, so that later jobs may share its cell."""

    @property
    def written_in_place(self) -> tuple[str, ...]:
        """The paths that its job writes on the host itself."""
        if self.stage is None:
            return self.write
        return tuple(path for path in self.write if not inside_any(path, self.stage.roots))
