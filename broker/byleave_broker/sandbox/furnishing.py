"""Puts the person's settings and downloads into a cell's home and caches, before each command."""

import json
import os
import re
from contextlib import nullcontext, suppress
from functools import cache, cached_property, partial
from weakref import WeakKeyDictionary

from byleave_broker.base.paths import inside, inside_any
from byleave_broker.base.safe_files import read_regular
from byleave_broker.sandbox import downloads
from byleave_broker.sandbox.home import CACHE, Home
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.settings.carried.model import MAX_BYTES, Offer
from byleave_executor.protocol import CommandJob

_MARK = "# From your own settings, without credentials. Byleave writes this file anew.\n"


class _Furnisher:
    """That of one session."""

    def __init__(self) -> None:
        self._written: dict[tuple[str, str], str] = {}
        self._prepared_for: object = None
        self._offers: list[Offer] = []
        self._marked: list[Offer] = []
        self._any_tool = re.compile("")

    @cached_property
    def _lender(self) -> "downloads.Lender":
        return downloads.Lender()

    async def furnish(self, home: Home, profile: Profile, job: CommandJob, *, mounted: bool) -> None:
        wanted, line = (home.folder, home.cache, profile.carried, profile.read), job.line
        names_a_tool, stores = self._any_tool.search(line), profile.carried.stores.values()
        # A job may have removed a store.
        if self._prepared_for != wanted or (names_a_tool and any(s.use.concerns(line) for s in stores)):
            self._prepare(home, profile, mounted)
            self._offers = [each for each in profile.carried.offers if _may_need_work(home, each)]
            self._marked, self._prepared_for = [each for each in self._offers if each.use.markers], wanted
            uses = (*(each.use for each in stores), *(each.use for each in self._offers))
            self._any_tool = re.compile("|".join(use.commands for use in uses))
            names_a_tool = self._any_tool.search(line)
        for offer in self._offers if names_a_tool else self._marked:
            if (names_a_tool and offer.use.concerns(line)) or offer.use.is_marked(job.cwd):
                await self._lender.offer(home, offer, profile, job, mounted=mounted)

    def _prepare(self, home: Home, profile: Profile, mounted: bool) -> None:
        """Write the settings. A file that a job has changed stays so, until the person's own change."""
        stores, place = profile.carried.stores, cache(partial(_place, home, profile, mounted))
        for path, text in profile.carried.files.items():
            if not mounted and (text or path in stores) and inside_any(profile.home + path[1:], profile.read):
                continue  # The policy shows the real file, and the home has a link to it.
            if (store := stores.get(path)) and home.folder and (home.cache or mounted):
                seen_at = place(store.to, store.theirs)  # Several files name the same store.
                text += store.text.replace("{}", json.dumps(seen_at, ensure_ascii=False))
            top, names = home.place(path)
            left = None if path.startswith(CACHE) else ""  # An earlier session may have written a cache.
            if top and self._written.get((top, path), left) != text:
                with suppress(OSError):  # A job has put something else in the way.
                    _write(home, top, names, text and (_MARK if path.startswith(CACHE) else "") + text)
                if home.lasts(top):
                    self._written[top, path] = text


def _may_need_work(home: Home, offer: Offer) -> bool:
    """Whether there are downloads to lend, or to take back."""
    top, names = home.place(offer.to)
    return bool(top and (offer.folder or os.access("/".join([top, *names, ""]), os.F_OK)))


_OF_SESSIONS: WeakKeyDictionary[Scratch, _Furnisher] = WeakKeyDictionary()


async def furnish(home: Home, profile: Profile, job: CommandJob, *, mounted: bool) -> None:
    """Make `home` ready for `job`. If the downloads are not `mounted`, it reads them where they are."""
    furnisher = _OF_SESSIONS.get(home.scratch) or _OF_SESSIONS.setdefault(home.scratch, _Furnisher())
    await furnisher.furnish(home, profile, job, mounted=mounted)


def _place(home: Home, profile: Profile, mounted: bool, to: str, theirs: str) -> str:
    """Where jobs find a store: at the person's path if that can be, since pnpm reinstalls when it changes."""
    top, names = home.place(to)
    if not mounted:
        return "/".join([top, *names])
    in_cache = profile.home + to[1:]
    taken = (*profile.read, *profile.write, f"{profile.home}/.cache")
    if inside(theirs, profile.home) and not any(inside(theirs, p) or inside(p, theirs) for p in taken):
        *above, name = os.path.relpath(theirs, profile.home).split("/")
        # A home that is furnished ahead has no cache yet.
        with suppress(OSError), home.opened(top, names, make=True) if top else nullcontext():
            if not os.path.islink("/".join([home.folder, *above, name])):
                with home.opened(home.folder, above, make=True) as folder, suppress(FileExistsError):
                    os.symlink(in_cache, f"{folder}/{name}")
                    home.scratch.give(f"{folder}/{name}")
            return theirs
    return in_cache


def _write(home: Home, top: str, names: list[str], text: str) -> None:
    if not (text or os.access("/".join([top, *names]), os.F_OK, follow_symlinks=False)):
        return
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
