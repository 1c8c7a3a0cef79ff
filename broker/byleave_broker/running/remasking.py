"""Masks or seals in live cells the guarded paths that are new, or were replaced outside them."""

import os

from msgspec import Struct

from byleave_broker.base.paths import inside
from byleave_broker.calls.call import Call
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.watch import Watch
from byleave_policies.policy import Policy


class Remasking(Struct):
    policy: Policy
    watch: Watch
    live: dict[Call, Profile]

    async def mount(self, backend: Backend, also: set[str]) -> None:
        """It takes the paths that it deals with out of the watcher's lists."""
        watch = self.watch
        waiting = set(filter(self._may_be_in_use, watch.appeared))
        paths = (watch.replaced | watch.appeared) - waiting | also
        watch.appeared, watch.replaced = waiting, set()
        if not self.live:
            return
        for root in watch.roots:
            if within := [path for path in paths if inside(path, root) and path in watch.guards]:
                await backend.guard(root, within, watch, self._is_lifted)

    def _may_be_in_use(self, path: str) -> bool:
        """Whether a job may still be using a guarded path that it made, such as a socket or git's config."""
        if self.watch.is_claimed(path):
            return True
        if self.watch.guards[path] == "mask" and (os.path.isfile(path) or self.policy.guard(path, True)):
            return False
        writers = (call.command for call, profile in self.live.items() if profile.written_in_place)
        return any(command and not command.background for command in writers)

    def _is_lifted(self, profile: Profile, path: str) -> bool:
        """Whether the job in the cell of `profile` has leave to use `path`."""
        authorities = [call.decision.authority for call, its in self.live.items() if its is profile]
        # A file tool reads the stand-in of a file that it may name. Other jobs work on one only on a stage.
        named_counts = path not in self.watch.stand_ins or path not in profile.deny_read
        return (profile.kind == "file" and named_counts) or any(
            (named_counts and path in (*authority.read, *authority.write))
            or any(self.policy.matches(pattern, path) for pattern in authority.reveal)
            for authority in authorities
        )
