"""Keeps the list of guarded paths true, and notes what changes, at a cost that follows the changes.

`settle` runs before each job, so a job starts with every path that exists by then. Where inotify
overflows or is out of watches, the whole tree is searched again instead.
"""

import os
import re

from byleave_broker.base import task_view
from byleave_broker.base.paths import covered, lineage, outermost
from byleave_broker.base.safe_files import reachable
from byleave_broker.sandbox import inotify, other_names, sealed_links
from byleave_broker.sandbox.claims import Claims
from byleave_broker.sandbox.guarded_paths import find_guards
from byleave_broker.sandbox.linked_secrets import Inode, linked_secrets, may_hold_a_link
from byleave_broker.sandbox.links import Links
from byleave_broker.sandbox.touched import Touched
from byleave_broker.secrets import stand_ins
from byleave_broker.secrets.files import SecretFiles
from byleave_broker.secrets.known import Secrets
from byleave_broker.settings.findings import View
from byleave_policies.model import Guard
from byleave_policies.policy import Policy
from byleave_policies.rules import Rule

MAX_STAND_INS = 500
"""Further secrets cannot be opened at all."""

_LOOSE_OBJECTS = re.compile(r"/\.git/(modules/.*/)?objects/[0-9a-f]{2}$")


class Watch:
    def __init__(self, policy: Policy, view: View, secrets: Secrets) -> None:
        self.roots = view.watched
        self.guards: dict[str, Guard] = {}
        self.stand_ins: dict[str, str] = {}
        """The text of each masked file that has one."""
        self.claims: set[Claims] = set()
        """Of each job that is running."""
        self.epoch = 0
        """Rises whenever a guarded path comes, goes or is replaced."""
        self.appeared: set[str] = set()
        """Guarded paths that are new. Whoever deals with one takes it out."""
        self.replaced: set[str] = set()
        """Guarded paths that may have lost their mounts in live cells."""
        self.touched = Touched()
        self.links = Links(policy, view.link_cuts)
        self._policy = policy
        self._secrets = secrets
        self._files = SecretFiles(policy.place.workspace)
        self._masked_fixtures: set[str] = set()
        self._linked: dict[Inode, str] = {}
        self._folders: dict[int, str] = {}
        self._targets: dict[str, str] = {}
        try:
            self.inotify: inotify.Inotify | None = inotify.Inotify()
        except OSError:
            self.inotify = None
        self._blind = self.inotify is None
        self._search(set(self.roots))
        self.appeared.clear()
        self._root_folders = set(self.roots).intersection(self._folders.values())

    def settle(self) -> None:
        """Take in all that has happened."""
        named = set(self.roots) if self._blind else set()
        written: set[str] = set()
        if self._blind:
            self.touched.lose_track()
        if self.inotify:
            for watch, kind, name in self.inotify.events():
                if kind & inotify.IGNORED:
                    self._folders.pop(watch, None)
                elif kind & inotify.OVERFLOW:
                    named.update(self.roots)
                    self.touched.lose_track()
                elif name and watch in self._folders:
                    path = f"{self._folders[watch]}/{name}"
                    self.touched.add(path, is_new=bool(kind & inotify.CREATE))
                    if kind & inotify.NAMING or (kind & inotify.IS_FOLDER and path in self.guards):
                        named.add(path)
                    elif self.guards.get(path) == "mask" or self._policy.doubtful(path):
                        written.add(path)
                    if name == "index":  # Git may now track a key, as a fixture.
                        written.update(self._masked_fixtures)
        named.update(filter(self._has_changed, written - named))
        if named:
            self._search(named)

    def may_claim(self, path: str) -> bool:
        """Whether a file that the broker writes there for a job counts as the job's own."""
        rules = self._policy.doubtful(path)
        # An environment file is made this way only after a question, for the person's own values.
        return bool(rules) and not any(map(_is_environment, rules)) and not self.is_masked(path)

    def is_claimed(self, path: str, *, briefly: bool = False) -> bool:
        return any(each.cover(path, briefly=briefly) for each in self.claims)

    def has_lost_a_root(self) -> bool:
        """Whether one was removed. A new folder at its path may even have its inode's number."""
        self.settle()
        watched = self._folders.values()
        return not self._blind and any(root not in watched for root in self._root_folders)

    def is_masked(self, path: str) -> bool:
        return any(self.guards.get(each) == "mask" for each in lineage(path))

    def close(self) -> None:
        if self.inotify:
            self.inotify.close()
        self.inotify, self._blind = None, False  # A job that outlasts it settles nothing.

    def _has_changed(self, path: str) -> bool:
        """Whether a file's new content gives it another guard, or another stand-in."""
        masked = self.guards.get(path) == "mask"
        if masked:
            self._secrets.learn_file(path)
        if masked != (self._guard(path, os.path.isdir(path)) == "mask"):
            return True
        return masked and self.stand_ins.get(path) != stand_ins.stand_in_for(self._policy, path)

    def _guard(self, path: str, is_folder: bool) -> Guard | None:
        guard = self._policy.guard(path, is_folder)
        rules = self._policy.doubtful(path) if guard and not is_folder else ()
        if rules and self.is_claimed(path, briefly=any(map(_is_environment, rules))):
            self._files.remember(path)
            return self._policy.guard(path, is_folder)
        return guard

    def _search(self, named: set[str]) -> None:
        # A seal on a symlink's target comes and goes with the symlink.
        named |= {self._targets.pop(link) for link in list(self._targets) if covered(link, named)}
        before = {path: self.guards.pop(path) for path in list(self.guards) if covered(path, named)}
        after: dict[str, Guard] = {}
        for path in outermost(named):
            if not self.is_masked(path):
                sealed = covered(path, self.guards)
                may_guard = self._policy.paths.may_guard
                after |= find_guards(self._guard, path, self._enter, sealed, self.links.guard, may_guard)
        links = [path for path, guard in after.items() if guard == "seal" and os.path.islink(path)]
        if links or self._targets:
            for target in sealed_links.follow(self._policy, links, self._targets, named, self.roots):
                if not covered(target, self.guards):
                    after.setdefault(target, "seal")
        self.guards |= after
        self.appeared = (self.appeared | after.keys() - before.keys()) & self.guards.keys()
        self.replaced |= after.keys() & before.keys()
        self.epoch += bool(before or after)
        for path in before:
            self.stand_ins.pop(path, None)
            self._masked_fixtures.discard(path)
        for path, guard in after.items():
            if guard == "mask":
                self._note_mask(path)
        # A task's placeholder has one name, whatever its original has.
        if before or after or may_hold_a_link(named) or (task_view.current and named >= set(self.roots)):
            self._mask_other_names(named, any(after[path] == "mask" for path in filter(os.path.isdir, after)))

    def _mask_other_names(self, named: set[str], is_folder_new: bool) -> None:
        masks = (path for path, guard in self.guards.items() if guard == "mask")
        known, within = self._linked, self.roots if is_folder_new else named
        self._linked = linked_secrets(self._policy, masks, lambda: other_names.sieve(self._policy, within))
        tops = named if known == self._linked else self.roots
        if (known or self._linked) and (changed := other_names.deny(self._policy, self._linked, tops)):
            self._search(changed)

    def _note_mask(self, path: str) -> None:
        self._secrets.learn_file(path)
        if any(rule.fixtures or rule.holding_if_tracked for rule in self._policy.doubtful(path)):
            self._masked_fixtures.add(path)
        if (
            len(self.stand_ins) < MAX_STAND_INS
            and (text := stand_ins.stand_in_for(self._policy, path)) is not None
        ):
            self.stand_ins[path] = text

    def _enter(self, folder: str) -> bool:
        if _LOOSE_OBJECTS.search(folder):
            return False
        try:
            if self.inotify and not self._blind:
                with reachable(folder) as name:
                    self._folders[self.inotify.add(name)] = folder
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except OSError:
            self._blind = True
        return True


def _is_environment(rule: Rule) -> bool:
    return rule.stand_in == "names"
