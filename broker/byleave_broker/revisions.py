"""Reads the policy and the pass from a git revision, so that a pull request cannot write its own.

This is the one place where the broker runs git on the workspace. It happens before any job, with the
system's git and a plumbing command that runs no hook, filter or fetch.
"""

import os
import subprocess

from byleave_broker.errors import UsageError
from byleave_broker.paths import inside, shown

MAX_BYTES = 1 << 20

_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin:/usr/local/bin",
    "HOME": os.path.expanduser("~"),
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_ALLOW_PROTOCOL": "",
}


class Revision:
    def __init__(self, workspace: str, ref: str) -> None:
        self._workspace = workspace
        self._ref = ref
        found = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if found is None:
            raise UsageError(f"--from-ref: the workspace has no revision {ref}. Fetch it first.")
        self._commit = found.decode().strip()

    def read(self, path: str) -> bytes:
        """A workspace file as it is in the revision. A file outside the workspace is read as it is."""
        path = os.path.abspath(path)
        if not inside(path, self._workspace):
            if inside(os.path.realpath(path), self._workspace):
                raise UsageError(f"--from-ref: {path} leads into the workspace through a symlink.")
            with open(path, "rb") as file:
                return file.read(MAX_BYTES + 1)
        name = f"{self._commit}:./{shown(path, self._workspace)}"
        if (size := self._git("cat-file", "-s", name)) is None:
            raise FileNotFoundError(2, f"it is not in the revision {self._ref}", path)
        if int(size) > MAX_BYTES:
            raise UsageError(f"{path} in {self._ref} exceeds the limit of 1 MiB.")
        return self._git("cat-file", "blob", name) or b""

    def names(self) -> list[str]:
        """The paths that the revision tracks in the workspace."""
        return os.fsdecode(self._git("ls-tree", "-rz", "--name-only", self._commit) or b"").split("\0")[:-1]

    def _git(self, *args: str) -> bytes | None:
        try:
            done = subprocess.run(["git", *args], capture_output=True, cwd=self._workspace, env=_ENVIRONMENT)
        except FileNotFoundError:
            raise UsageError("--from-ref needs git, in /usr/bin or /usr/local/bin.") from None
        return None if done.returncode else done.stdout
