"""The folders that stand for a cell's home and caches. Jobs write them, so we follow no symlink in them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from byleave_broker.base.safe_files import named, open_folder
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch

CACHE = "~/.cache/"


class Home(NamedTuple):
    """The host's folders behind one job's `~` and `~/.cache`."""

    folder: str
    cache: str
    scratch: Scratch

    def place(self, path: str) -> tuple[str, list[str]]:
        top, start = (self.cache, CACHE) if path.startswith(CACHE) else (self.folder, "~/")
        return top, path.removeprefix(start).split("/")

    def lasts(self, top: str) -> bool:
        """Whether later jobs of the session have that folder too."""
        scratch = self.scratch
        return top.removesuffix("/.cache") in (f"{scratch.folder}/home", scratch.cache, scratch.stage_cache)

    @contextmanager
    def opened(self, top: str, names: list[str], *, make: bool) -> Iterator[str]:
        """A path that leads to that folder, whatever is renamed meanwhile."""
        with ExitStack() as stack:
            try:
                path = stack.enter_context(named(open_folder("/".join([top, *names]))))
            except OSError:
                path = stack.enter_context(named(open_folder(self.scratch.make(top) if make else top)))
                for name in names:
                    path = stack.enter_context(self.scratch.subfolder(path, name, make=make))
            yield path


def mounts(profile: Profile) -> list[tuple[str, str]]:
    """Each lent folder's path in a cell that has a root of its own, and on the host."""
    return [(seen, real or profile.scratch.shelf) for seen, real in sorted(profile.carried.lent.items())]
