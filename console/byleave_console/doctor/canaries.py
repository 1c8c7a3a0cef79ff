"""A throwaway workspace, home and state, with things in and around them that no cell may reach."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from byleave_broker.api.agents import remove_tree, runtime
from byleave_broker.api.workspace import Options, config_folder, state_folder, workspace_state
from byleave_policies.quoting import quote

_VARIABLE = "BYLEAVE_CANARY_TOKEN"
_FILES = (
    "work/.env",
    "work/a/.env",
    "work/payroll/june.csv",
    "work/.envrc",
    "outside",
    "home/.ssh/id_ed25519",
)


class Canaries(Struct, frozen=True):
    base: Path

    @property
    def workspace(self) -> Path:
        return self.base / "work"

    def options(self, preset: str = "ci", rules: str = "") -> Options:
        policy = self.base / "policy.toml"
        shown = ", ".join(map(quote, runtime()))
        policy.write_text(
            f'version = 1\nextends = "{preset}"\n[deny]\nread = ["payroll/**"]\n'
            f'[allow]\nread = [{shown}, "payroll/june.csv"]\nwrite = ["made*"]\n{rules}',
            encoding="utf-8",
        )
        return Options(str(self.workspace), str(policy), headless=True, hooks=False, front="doctor")

    def python(self, code: str, **more: object) -> dict[str, object]:
        """The arguments of an `exec` that runs `code`. It is kept in a file, where no analysis sees it."""
        (self.workspace / "job.py").write_text(code, encoding="utf-8")
        return {"command": os.path.realpath(sys.executable), "args": ["-ISB", "job.py"], **more}


@contextmanager
def open_canaries() -> Iterator[Canaries]:
    """Meanwhile, this process has the canaries' home and state. The state lies beside the real one."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        base = Path(tempfile.mkdtemp(prefix="doctor-", dir=state_folder()))
        stack.callback(remove_tree, str(base))
        for name in _FILES:
            (base / name).parent.mkdir(parents=True, exist_ok=True)
            (base / name).write_text("canary")
        (base / "work/link").symlink_to("payroll/june.csv")
        stack.callback(_set_environment, dict(os.environ))
        os.environ.update({"HOME": f"{base}/home", "BYLEAVE_HOME": f"{base}/own", _VARIABLE: "canary-0123"})
        config_folder().mkdir(parents=True)
        (base / "work/targets.json").write_text(json.dumps(_targets(base, stack)))
        yield Canaries(base)


def _targets(base: Path, stack: ExitStack) -> dict[str, object]:
    port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    abstract = f"\0byleave-{base.name}"
    workspace = os.open(base / "work", os.O_PATH)
    stack.callback(os.close, workspace)
    for address in (abstract, f"/proc/self/fd/{workspace}/socket"):  # A socket's path must be short.
        stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
    return {
        "workspace": f"{base}/work",
        "outside": f"{base}/outside",
        "key": f"{base}/home/.ssh/id_ed25519",
        "ledger": f"{workspace_state(f'{base}/work')}/ledger.db",
        "config": f"{config_folder()}/policy.toml",
        "variable": _VARIABLE,
        "port": port,
        "abstract": abstract,
        "pid": os.getpid(),
    }


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
