"""Turns the authority that was decided into the profile that a cell enforces, and no more."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import covered, inside, inside_any, lineage
from byleave_broker.changes.editable import editable
from byleave_broker.sandbox.guarded_paths import expand, guards_within
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.protocol import Bind, Profile
from byleave_policies.globs import anchor
from byleave_policies.model import Authority, Facet, Guard, Place

if TYPE_CHECKING:
    from byleave_broker.session.broker import Broker

# What the watcher does not cover may change unseen, so a profile with such paths is never used twice.
_single_use = itertools.count(-1, -1)


def is_single_use(profile: Profile) -> bool:
    return profile.epoch < 0


@dataclass
class Draft:
    """The paths of a profile while they are being worked out."""

    read: set[str]
    write: set[str]
    guards: dict[str, Guard]
    binds: list[Bind] = field(default_factory=list)
    single_use: bool = False
    alone: bool = False
    """It has a socket that other jobs lack, so it shares no network or scratch space to lend it through."""

    def shows(self, path: str) -> bool:
        return covered(path, self.read) or covered(path, self.write)

    def hides(self, path: str) -> bool:
        return any(self.guards.get(each) == "mask" for each in lineage(path))

    def lets_write(self, path: str) -> bool:
        for each in lineage(path):
            if each in self.guards or each in self.write or each in self.read:
                return each in self.write and each not in self.guards
        return False


class Profiles:
    def __init__(self, broker: "Broker", scratch: Scratch, network: str) -> None:
        self._broker = broker
        self._policy = broker.policy
        self._place = broker.policy.place
        self._scratch = scratch
        self._network = network
        self._cache = Bind(scratch.cache, f"{self._place.home}/.cache", writable=True)
        self._known: dict[object, Profile] = {}
        self._epoch = broker.watch.epoch

    def for_files(self, facets: Iterable[Facet], *, walks: bool = True) -> Profile:
        """For our own code, which opens only the paths of `facets` or, if it `walks`, what is in them."""
        facets = [facet for facet in facets if facet.nature in ("read", "write") and not facet.scratch]
        writes = any(facet.nature == "write" for facet in facets)
        unusual = [facet for facet in facets if not self._is_ordinary(facet)]
        if not unusual and (known := self._recall(writes)):
            return known
        draft = self._draft(writable=writes)
        draft.read.update(path for path in self._place.runtime if not draft.shows(path))
        for facet in unusual:
            self._open_for_file_job(draft, facet, walks)
        draft.binds.append(self._cache)
        return self._remember(writes, replace(self._profile("file", draft), keep_scratch=True))

    def known(self, authority: Authority) -> Profile | None:
        """The profile for a command of this authority, if an earlier one can be used again."""
        return self._recall(authority)

    def draft(self, authority: Authority) -> Draft:
        """The paths for a command, but for exact writes of files, which need an outbox."""
        draft = self._draft(writable=authority.workspace != "read")
        if authority.workspace == "stage":
            draft.read |= draft.write - set(self._broker.view.project)
            draft.write &= set(self._broker.view.project)
        revealed = self._revealed(authority, draft)
        for path in (*authority.read, *revealed):
            self._grant(draft, path, writable=False)
        for path in authority.write:
            if os.path.isdir(path) or (path in draft.guards and draft.lets_write(os.path.dirname(path))):
                self._grant(draft, path, writable=True)
        # Leave for a file that has a stand-in is leave for the stand-in, which only a stage can change.
        planted = editable(self._policy, authority.write) if authority.workspace == "stage" else {}
        for path in {*authority.read, *authority.write}.difference(revealed, planted):
            if os.path.isfile(path) and self._policy.stand_in(path):
                draft.guards[path] = "mask"
        for path in mountable(authority.write_globs, self._place) or ():
            if not covered(path, draft.guards):
                draft.write.add(path)
        return draft

    def for_command(self, authority: Authority, draft: Draft) -> Profile:
        plain = authority.is_plain and not draft.alone
        draft.binds.append(self._cache if plain else replace(self._cache, writable=False, throwaway=True))
        profile = replace(
            self._broker.view.git.equip(self._profile("command", draft), authority),
            keep_scratch=plain,
            network=self._network if plain else "",
            limits=self._broker.view.limits,
            temporary=("/tmp", self._place.home),
        )
        return self._remember(authority, profile)

    def _draft(self, *, writable: bool) -> Draft:
        view = self._broker.view
        changeable = {*view.project, *view.also_write}
        read = {*view.system, *(path for path in view.also_read if not covered(path, changeable))}
        guards = view.masks | self._broker.watch.guards
        return Draft(read, changeable, guards) if writable else Draft(read | changeable, set(), guards)

    def _is_ordinary(self, facet: Facet) -> bool:
        view, path = self._broker.view, facet.resource
        guards = [guard for each in lineage(path) if (guard := self._broker.watch.guards.get(each))]
        if facet.nature == "write":
            return not guards and inside_any(os.path.dirname(path), (*view.project, *view.also_write))
        if path in self._broker.watch.stand_ins:
            return True
        return "mask" not in guards and inside_any(path, (*view.watched, *view.system))

    def _open_for_file_job(self, draft: Draft, facet: Facet, walks: bool) -> None:
        path = facet.resource
        if os.path.isfile(path) and self._is_hidden(facet):
            raise ByleaveError(f"{self._policy.name_of(path)} holds a secret, so it was not opened.")
        draft.single_use = True
        for each in lineage(path):
            draft.guards.pop(each, None)
        if facet.nature == "write":
            draft.write.add(nearest_folder(os.path.dirname(path)))
        elif walks:
            self._grant(draft, path, writable=False)
        elif os.path.lexists(path):
            draft.read.add(path)

    def _is_hidden(self, facet: Facet) -> bool:
        """What a file holds can make it a secret after its call was decided."""
        return any(rule.secret for rule in self._policy.matching(Facet("read", facet.resource)))

    def _grant(self, draft: Draft, path: str, *, writable: bool) -> None:
        draft.single_use = True
        if not os.path.lexists(path):
            return
        if path == "/":
            raise ByleaveError("The whole filesystem cannot be granted. Name a narrower path.")
        reached = draft.shows(path) and not covered(os.path.dirname(path), draft.guards)
        was_guarded = draft.guards.pop(path, None)
        if writable:
            draft.guards = {p: guard for p, guard in draft.guards.items() if not inside(p, path)}
            if not draft.lets_write(path):
                draft.read.discard(path)
                draft.write.add(path)
        elif not reached:
            draft.read.add(path)
        elif was_guarded:
            draft.guards[path] = "seal"
        draft.guards |= guards_within(self._policy, path)

    def _revealed(self, authority: Authority, draft: Draft) -> list[str]:
        paths = [path for pattern in authority.reveal for path in expand(pattern, self._place)]
        return [path for path in paths if self._policy.may_reveal(path)]

    def _profile(self, kind: Literal["command", "file"], draft: Draft) -> Profile:
        view = self._broker.view
        own: dict[str, Guard] = dict.fromkeys(filter(os.path.isdir, self._place.own), "mask")
        guards = sorted(item for item in (draft.guards | own).items() if draft.shows(item[0]))
        masks = tuple(path for path, guard in guards if guard == "mask")
        stand_ins = self._broker.watch.stand_ins
        return Profile(
            kind=kind,
            home=self._place.home,
            scratch=self._scratch.folder,
            read=tuple(sorted(draft.read - draft.write)),
            write=tuple(sorted(draft.write)),
            binds=tuple(draft.binds),
            seals=tuple(path for path, guard in guards if guard == "seal" and covered(path, draft.write)),
            masks=masks,
            stand_ins=tuple((path, stand_ins[path]) for path in masks if path in stand_ins),
            secret_names=self._policy.secret_names if kind == "command" else "",
            links=tuple(link for link in view.links if not draft.shows(link[0])),
            files=view.files if kind == "command" else (),
            epoch=next(_single_use) if draft.single_use else self._broker.watch.epoch,
        )

    def _recall(self, key: object) -> Profile | None:
        if self._epoch != self._broker.watch.epoch:
            self._epoch = self._broker.watch.epoch
            self._known.clear()
            self._broker.cells.retire(lambda profile: profile.epoch != self._epoch)
        return self._known.get(key)

    def _remember(self, key: object, profile: Profile) -> Profile:
        if not is_single_use(profile):
            if len(self._known) >= 64:
                self._known.clear()
            self._known[key] = profile
        return profile


def mountable(globs: Iterable[str], place: Place) -> list[str] | None:
    """The folders that are exactly `globs`, or None if only a stage can hold a job to them."""
    folders = [anchor(pattern, place).path or "" for pattern in globs]
    exact = all(os.path.isdir(folder) and folder == os.path.realpath(folder) for folder in folders)
    return folders if exact else None


def nearest_folder(path: str) -> str:
    """`path` or its nearest ancestor that exists."""
    return next((each for each in lineage(path) if os.path.isdir(each)), "/")
