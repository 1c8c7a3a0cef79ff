"""Profiles that are worked out before their session begins."""

from collections.abc import Sequence

from byleave_broker.base import task_view
from byleave_broker.sandbox import devices, noting, unix_sockets
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.sandbox.scratch import Scratch
from byleave_policies.model import Authority


class EarlyProfiles(Profiles):
    """A command gets an early one only if each path that was looked at for it is still as it was."""

    def __init__(self, rules: RulesInForce, scratch: Scratch, backend: Backend) -> None:
        super().__init__(rules, scratch, backend.retire)
        self._unused: dict[Authority, noting.Consulted] = {}

    def work_out(self, authority: Authority) -> Profile:
        self._known.pop(authority, None)
        with noting.noting() as self._unused[authority]:
            return super().for_command(authority)

    @property
    def authorities(self) -> list[Authority]:
        return [each for each in super().authorities if each not in self._unused]

    def for_command(
        self,
        authority: Authority,
        sockets: "Sequence[unix_sockets.Socket]" = (),
        devices: "tuple[devices.Device, ...]" = (),
    ) -> Profile:
        # A task's profile depends on its original too, which is reached by ways that are not noted.
        if (looks := self._unused.pop(authority, None)) and (task_view.current or not looks.still_hold()):
            self._known.pop(authority, None)
        return super().for_command(authority, sockets, devices)
