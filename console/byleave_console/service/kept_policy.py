"""The hook's policy, which takes longer to load than a call takes to decide. The hook needs no broker."""

import os
from typing import TYPE_CHECKING

from byleave_broker.api.workspace import Options
from byleave_console.service.kept_broker import comparable

if TYPE_CHECKING:
    from byleave_broker.api.policy import Setup
    from byleave_broker.api.sessions import noting


class KeptPolicy:
    def __init__(self) -> None:
        self._kept: tuple[Options, Setup, noting.Consulted] | None = None

    def __call__(self, options: Options) -> "Setup":
        """Only the first is kept."""
        from byleave_broker.api.policy import load
        from byleave_broker.api.sessions import noting

        asked = comparable(options, os.getcwd())
        if self._kept is None:
            with noting.noting() as looks:
                self._kept = asked, load(options), looks
        kept_for, setup, looks = self._kept
        return setup if asked == kept_for and not looks.doubt else load(options)

    def changed(self) -> str:
        return self._kept[2].changed() if self._kept else ""
