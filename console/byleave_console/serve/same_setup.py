"""Whether this broker is the one that a `byleave run` would have started for itself. Doubt says no."""

import dataclasses
import fnmatch
import os
import time
from collections.abc import Mapping

from byleave import address
from byleave_broker.api.paths import config_folder
from byleave_broker.api.policy import Stamp, revealed_files, stamp_of
from byleave_broker.api.startup import Options
from byleave_console import handover
from byleave_policies import presets
from byleave_policies.policy import Policy

# What shells and terminals keep for themselves. Any other variable might shape a broker or a cell.
_BOOKKEEPING = frozenset(
    {
        *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "GPG_TTY", "WINDOWID", "TERM_SESSION_ID"),
        *(
            "TMUX_PANE",
            "WINDOW",
            "KITTY_WINDOW_ID",
            "WEZTERM_PANE",
            "GNOME_TERMINAL_SCREEN",
            "XDG_SESSION_ID",
        ),
        *("SSH_TTY", "SSH_CLIENT", "SSH_CONNECTION"),
    }
)
_CLOCK_TICK_NS = 20_000_000


class ServerSetup:
    """Make it before the process enters a task or reads its policy. Call its methods under `on_host`."""

    def __init__(self, options: Options) -> None:
        self._began = time.time_ns() - _CLOCK_TICK_NS
        self._options = _comparable(options, os.getcwd())
        self._inheritance = handover.inheritance()
        self._environ = dict(os.environ)
        self._ignored: frozenset[str] = frozenset()
        self._stamps: dict[str, Stamp] = {}
        self._policy: Policy | None = None

    def remember(self, policy: Policy) -> None:
        """Take in the broker's policy. It follows the policy's own files itself, but not these."""
        if policy is self._policy:
            return
        self._policy, place = policy, policy.place
        sources = (
            *(config_folder() / "config.toml", f"{place.home}/.gitconfig", handover.__file__),
            *revealed_files(policy.at_origin),
        )
        self._stamps = {str(path): stamp_of(str(path)) for path in sources} | self._stamps
        passed = policy.environment.passed
        self._ignored = frozenset(
            n for n in _BOOKKEEPING if not any(fnmatch.fnmatchcase(n, p) for p in passed)
        )

    def difference(self, options: Options, here: str, environ: Mapping[str, str], inheritance: str) -> str:
        """Why a run cannot be ours to do. Empty if it can."""
        if options.from_ref:
            return "a git revision may have moved"
        if _comparable(options, here) != self._options:
            return "its workspace or options differ"
        changed = {name for name, _ in environ.items() ^ self._environ.items()} - self._ignored
        if changed:
            return f"its variable {min(changed)} differs"
        if inheritance != self._inheritance:
            return "its user, umask, limits or namespaces differ"
        for path, stamp in self._stamps.items():
            if stamp_of(path) != stamp or (stamp and stamp[0] >= self._began):
                return f"{path} has changed since this server started"
        return ""


def _comparable(options: Options, here: str) -> Options:
    """With paths resolved from `here`, and without what each run chooses for itself."""
    policy = options.policy
    return dataclasses.replace(
        options,
        workspace=os.path.realpath(os.path.join(here, options.workspace or address.enclosing(here))),
        policy=policy if policy is None or policy in presets.NAMES else os.path.join(here, policy),
        pass_file=options.pass_file and os.path.join(here, options.pass_file),
        add_dirs=options.added_folders(here),
        ceilings=options.named_ceilings(here),
        task=options.task and options.task.casefold(),
        headless=True,
        denials_ok=False,
        front="",
    )
