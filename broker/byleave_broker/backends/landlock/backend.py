"""Cells on a host without user namespaces.

Nothing can be mounted, so each path of a profile is used where it really lies: an overlay stands for a
copy, and /tmp and the home for scratch folders. Landlock's rules hold on to files, not names, so each
cell runs one job.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.network import Network
from byleave_broker.backends.linux.pool import Cells
from byleave_broker.base.errors import ByleaveError, SandboxUnavailable
from byleave_broker.base.paths import inside, inside_any
from byleave_broker.base.safe_files import remove_tree
from byleave_executor.protocol import CommandJob, Exit, FileJob, FileOutcome, Profile

GENERATED = "/run/byleave"
_PATH_ARGUMENTS = ("path", "old_path", "new_path", "file")


class LandlockCells(Cells):
    tier = "landlock"

    def __init__(self, executor: Executor, owner: tuple[int, int], why: str, online: bool) -> None:
        super().__init__(executor, owner)
        self._why = why
        self._online = online
        self._host = Network(executor, None)
        self._homes: set[str] = set()

    def waive(self, gaps: Iterable[str]) -> None:
        self._online = "network" in map(str.lower, gaps)

    def host_network(self, wanted: Sequence[str]) -> Network | None:
        if wanted and not self._online:
            raise SandboxUnavailable(
                f"This host has only the landlock tier ({self._why}), which cannot enforce `network`: "
                f"holding commands to {wanted[0]} alone. Nothing ran. Remove that leave, or accept an open "
                "network with --waive network. See `byleave doctor`."
            )
        return self._host if self._online else None

    async def network(self, name: str = "") -> Network:
        raise SandboxUnavailable(f"This needs a private network, and this host has none: {self._why}.")

    async def run(
        self,
        profile: Profile,
        job: CommandJob,
        on_output: Callable[[bytes], None],
        *,
        stdio: Sequence[int] | None = None,
        network: Network | None = None,
        on_creation: Callable[[str], None] = lambda path: None,
    ) -> Exit:
        with self._laid_out(profile) as layout:
            env = {name: layout.in_variable(name, value) for name, value in job.env.items()}
            job = replace(job, cwd=layout.real(job.cwd), env=env)
            real = replace(layout.profile(), network="host" if network else "")
            return await super().run(real, job, on_output, stdio=stdio)

    async def run_file(self, profile: Profile, job: FileJob) -> FileOutcome:
        with self._laid_out(profile) as layout:
            paths = {name: path for name in _PATH_ARGUMENTS if (path := job.args.get(name))}
            args = job.args | {name: layout.readable(path) for name, path in paths.items()}
            moved = replace(job, args=args, workspace=layout.real(job.workspace))
            outcome = await super().run_file(layout.profile(), moved)
            return replace(outcome, output=layout.as_seen(outcome.output), diff=layout.as_seen(outcome.diff))

    def owner_of(self, profile: Profile) -> tuple[int, int]:
        """Root's commands stay root, with no capability: they work in a copy that lies in root's folders."""
        return self._owner if profile.kind == "file" else (os.geteuid(), os.getegid())

    @contextmanager
    def _laid_out(self, profile: Profile) -> Iterator["_Layout"]:
        folder = tempfile.mkdtemp(prefix="cell-", dir=profile.scratch or None)
        try:
            layout = _Layout(profile, os.path.realpath(folder))
            # Only a new home is furnished: in a used one, a job may have left symlinks for us to follow.
            if profile.kind == "command" and (home := layout.real(profile.home)) not in self._homes:
                self._homes |= {home} if home == f"{profile.scratch}/home" else set()
                layout.link_toolchains()
            yield layout
        finally:
            remove_tree(folder)


class _Layout:
    """Where each path of a profile really lies."""

    def __init__(self, profile: Profile, folder: str) -> None:
        self._profile = profile
        self._generated = f"{folder}/generated"
        self._copies = {each.target: each.upper for each in profile.overlays if not each.lower}
        self._shown_for: dict[str, str] = {}
        """The stand-ins that were written out, and the masked file of each."""
        kept = {each.target for each in profile.overlays}
        self._scratch = {}
        for target, name in (("/tmp", "tmp"), (profile.home, "home")):
            os.mkdir(f"{folder}/{name}", 0o700)
            lasts = profile.scratch and (profile.keep_scratch or target in kept)
            self._scratch[target] = f"{profile.scratch if lasts else folder}/{name}"
        for bind in profile.binds:
            if bind.outbox and not inside_any(bind.target, self._copies):
                raise ByleaveError(
                    f"The landlock tier cannot let a command write one file in {bind.target} and no other. "
                    "Use the write tool, or name the folder in `needs`."
                )
        for path, text in profile.files:
            if inside(path, GENERATED):
                self._generate(self._generated + path.removeprefix(GENERATED), text)

    def real(self, path: str) -> str:
        shown = inside_any(path, (*self._profile.read, *self._profile.write))
        for seen, real in (*self._copies.items(), *sorted(() if shown else self._scratch.items())[::-1]):
            if inside(path, seen):
                return real + path[len(seen) :]
        return path

    def readable(self, path: str) -> str:
        """Where a file job finds `path`. No supervisor hands it a stand-in, so that is written out."""
        if (text := dict(self._profile.stand_ins).get(path)) is None:
            return self.real(path)
        made = f"{self._generated}/{len(self._shown_for)}/{os.path.basename(path)}"
        os.makedirs(os.path.dirname(made))
        with open(made, "xb") as file:
            file.write(os.fsencode(text))
        self._shown_for[made] = path
        return made

    def as_seen(self, text: str) -> str:
        for made, path in self._shown_for.items():
            text = text.replace(made, path)
        for seen, real in self._scratch.items():
            text = text.replace(real, seen)
        return text

    def in_variable(self, name: str, value: str) -> str:
        if value in self._scratch and name != "PWD":
            return self._scratch[value]
        if name == "PWD":
            return self.real(value)
        home = self._profile.home
        value = value.replace(f"{home}/.cache/", f"{self._scratch[home]}/.cache/")
        return value.replace(GENERATED, self._generated)

    def profile(self) -> Profile:
        given = self._profile
        staged = [path for path in given.write if given.overlays and not self._is_granted_outside(path)]
        lasting = [f"{given.scratch}/{name}" for name in ("tmp", "home") if given.scratch]
        return Profile(
            kind=given.kind,
            home=given.home,
            scratch="",
            read=(*given.read, *staged, *lasting, self._generated),
            write=(*set(given.write) - set(staged), *self._copies.values(), *self._scratch.values()),
            seals=given.seals,
            masks=given.masks,
            stand_ins=given.stand_ins,
            limits=given.limits,
            temporary=tuple(self._scratch.values()),
        )

    def link_toolchains(self) -> None:
        home = self._profile.home
        for path in self._profile.read:
            if inside(path, home) and not inside(path, f"{home}/.cache"):
                with suppress(OSError):
                    link = self._scratch[home] + path[len(home) :]
                    if os.path.realpath(parent := os.path.dirname(link)) == parent:
                        os.makedirs(parent, exist_ok=True)
                        os.symlink(path, link)

    def _is_granted_outside(self, path: str) -> bool:
        """Whether writing `path` in place leaves everything that is copied or sealed alone."""
        guarded = (*self._copies, *self._profile.seals)
        return not any(inside(path, each) or inside(each, path) for each in guarded)

    def _generate(self, path: str, text: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        for seen, copy in self._copies.items():
            text = re.sub(rf"(?<![\w/.-]){re.escape(seen)}(?![\w.-])", copy.replace("\\", r"\\"), text)
        with open(path, "xb") as file:
            os.fchmod(file.fileno(), 0o555)
            file.write(os.fsencode(text.replace(GENERATED, self._generated)))
