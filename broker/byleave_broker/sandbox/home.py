"""Puts the person's settings and downloads into the folders that stand for a cell's home and caches.

Jobs write those folders, so we follow no symlink in them.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from byleave_broker.base.paths import inside, inside_any
from byleave_broker.base.safe_files import named, open_folder, read_regular
from byleave_broker.sandbox import lending, wheels
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.settings.carried.finding import MAX_BYTES, Download, Store
from byleave_executor.protocol import CommandJob

LENT = "/run/byleave/downloads"
"""Where a cell with a root of its own finds them, since ~/.cache is the workspace's there."""
_SHELF = f"{LENT}/.shelf"
_CACHE = "~/.cache/"
_MARK = "# From your own settings, without credentials. Byleave writes this file anew.\n"


class Home(NamedTuple):
    """The host's folders behind one job's `~` and `~/.cache`."""

    folder: str
    cache: str
    scratch: Scratch

    def place(self, path: str) -> tuple[str, list[str]]:
        top, start = (self.cache, _CACHE) if path.startswith(_CACHE) else (self.folder, "~/")
        return top, path.removeprefix(start).split("/")

    def lasts(self, top: str) -> bool:
        """Whether later jobs of the session have that folder too."""
        scratch = self.scratch
        return top.removesuffix("/.cache") in (f"{scratch.folder}/home", scratch.cache, scratch.stage_cache)

    @contextmanager
    def opened(self, top: str, names: list[str], *, make: bool) -> Iterator[str]:
        """A path that leads to that folder, whatever is renamed meanwhile."""
        with ExitStack() as stack:
            path = stack.enter_context(named(open_folder(self.scratch.make(top) if make else top)))
            for name in names:
                path = stack.enter_context(self.scratch.subfolder(path, name, make=make))
            yield path


class _Furnisher:
    """That of one session."""

    def __init__(self) -> None:
        self._written: dict[tuple[str, str], str] = {}
        self._lent: dict[tuple[str, str], dict[str, int]] = {}
        self._turn = trio.Lock()
        self._prepared_for: object = None
        self._downloads: list[Download] = []

    async def furnish(self, home: Home, profile: Profile, job: CommandJob, *, mounted: bool) -> None:
        wanted = (home.folder, home.cache, profile.carried, profile.read)
        is_for_a_store = any(each.entry.concerns(sum(job.pipe, job.argv)) for each in profile.carried.stores)
        if self._prepared_for != wanted or is_for_a_store:  # A job may have removed the store.
            self._downloads, self._prepared_for = self._prepare(home, profile, mounted), wanted
        for download in self._downloads:
            await self._lend(home, download, profile, job, mounted)

    def _prepare(self, home: Home, profile: Profile, mounted: bool) -> list[Download]:
        """Write the settings, and give the downloads that may need lending or taking back.

        A file that a job has changed stays so, until the person's own settings change.
        """
        stores = {each.entry.to: each for each in profile.carried.stores}
        for path, text in profile.carried.files.items():
            if not mounted and (text or path in stores) and inside_any(profile.home + path[1:], profile.read):
                continue  # The policy shows the real file, and the home has a link to it.
            if (store := stores.get(path)) and home.folder and home.cache:
                seen_at = _place(store, home, profile, mounted)
                text += store.entry.store_text.replace("{}", json.dumps(seen_at, ensure_ascii=False))
            top, names = home.place(path)
            left = None if path.startswith(_CACHE) else ""  # An earlier session may have written a cache.
            if top and self._written.get((top, path), left) != text:
                with suppress(OSError):  # A job has put something else in the way.
                    _write(home, top, names, text and (_MARK if path.startswith(_CACHE) else "") + text)
                if home.lasts(top):
                    self._written[top, path] = text
        downloads = []
        for download in profile.carried.downloads:
            top, names = home.place(download.entry.to)
            if top and (download.folder or os.path.isdir("/".join([top, *names]))):
                downloads.append(download)
        return downloads

    async def _lend(
        self, home: Home, download: Download, profile: Profile, job: CommandJob, mounted: bool
    ) -> None:
        entry, (top, names) = download.entry, home.place(download.entry.to)
        known = self._lent.get(key := (top, f"{entry.name}:{download.folder}"))
        is_first = known is None and home.lasts(top)
        if not (entry.concerns(sum(job.pipe, job.argv)) or (is_first and entry.is_marked(job.cwd))):
            return
        if known is not None and not download.folder:
            return
        if entry.wheels_named_in:
            with suppress(OSError), home.opened(top, names, make=True) as target:
                await trio.to_thread.run_sync(wheels.copy_wanted, download, profile, job, target)
            return

        def lend() -> dict[str, int]:
            if known is not None and lending.is_current(known) and os.path.isdir("/".join([top, *names])):
                return known
            if entry.archives:
                seen_at = _SHELF if mounted else home.scratch.shelf
            else:
                seen_at = f"{LENT}/{entry.name}" if mounted else download.folder
            with suppress(OSError), home.opened(top, names, make=True) as target:
                return lending.lend(download, seen_at, target, home.scratch)
            return {}

        async with self._turn:
            stamps = await trio.to_thread.run_sync(lend)
        if home.lasts(top):
            self._lent[key] = stamps


_OF_SESSIONS: WeakKeyDictionary[Scratch, _Furnisher] = WeakKeyDictionary()


async def furnish(home: Home, profile: Profile, job: CommandJob, *, mounted: bool) -> None:
    """Make `home` ready for `job`. If the downloads are not `mounted`, it reads them where they are."""
    if home.scratch not in _OF_SESSIONS:
        _OF_SESSIONS[home.scratch] = _Furnisher()
    await _OF_SESSIONS[home.scratch].furnish(home, profile, job, mounted=mounted)


def found_above(profile: Profile, job: CommandJob) -> Iterator[tuple[str, str]]:
    """Stand-ins for a job that sees the real home: a tool stops at settings that it finds and cannot open."""
    for entry, path in profile.carried.above if inside(job.cwd, profile.home) else ():
        if (entry.concerns(sum(job.pipe, job.argv)) or entry.is_marked(job.cwd)) and not inside_any(
            path, profile.read
        ):
            yield path, profile.carried.files.get(entry.to, "")


def mounts(profile: Profile) -> Iterator[tuple[str, str]]:
    """Each lent folder's path in a cell that has a root of its own, and on the host."""
    if any(each.entry.archives and each.folder for each in profile.carried.downloads):
        yield _SHELF, profile.scratch.shelf
    for entry, folder, shown in profile.carried.downloads:
        yield from ((f"{LENT}/{entry.name}{path.removeprefix(folder)}", path) for path in shown)


def _place(store: Store, home: Home, profile: Profile, mounted: bool) -> str:
    """Where jobs find a store: at the person's path if that can be, since pnpm reinstalls when it changes."""
    top, names = home.place(store.to)
    if not mounted:
        return "/".join([top, *names])
    in_cache, theirs = profile.home + store.to[1:], store.theirs
    taken = (*profile.read, *profile.write, f"{profile.home}/.cache")
    if inside(theirs, profile.home) and not any(inside(theirs, p) or inside(p, theirs) for p in taken):
        *above, name = os.path.relpath(theirs, profile.home).split("/")
        with suppress(OSError), home.opened(top, names, make=True):
            with home.opened(home.folder, above, make=True) as folder, suppress(FileExistsError):
                os.symlink(in_cache, f"{folder}/{name}")
                home.scratch.give(f"{folder}/{name}")
            return theirs
    return in_cache


def _write(home: Home, top: str, names: list[str], text: str) -> None:
    with home.opened(top, names[:-1], make=bool(text)) as folder:
        path = f"{folder}/{names[-1]}"
        if not text:
            if top == home.folder or (read_regular(path, MAX_BYTES) or b"").startswith(_MARK.encode()):
                os.unlink(path)
        elif read_regular(path, MAX_BYTES) != text.encode():
            with open(new := f"{path}.{os.urandom(4).hex()}", "xb") as file:
                file.write(text.encode())
            home.scratch.give(new)
            os.rename(new, path)
