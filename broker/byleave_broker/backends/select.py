"""Picks the strongest tier that this host has, and refuses what that tier cannot enforce."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing

from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.pool import Cells
from byleave_broker.base import launch
from byleave_broker.base.errors import SandboxUnavailable, UsageError
from byleave_policies.model import Scope
from byleave_policies.policy import Policy

LOWEST_ABI = {"full": 2, "landlock": 3}
"""Below 2 no file can be moved between folders. Below 3, only a mount stops truncation."""

GAPS = {"network": "commands that may go online get the host's whole network, and its Unix sockets"}
"""What may be waived, and what that gives up."""


@asynccontextmanager
async def open_cells(
    child: launch.Child, owner: tuple[int, int], waived: Iterable[str] = ()
) -> AsyncIterator[Cells]:
    waived = {name.lower() for name in waived}
    with closing(Executor(child)) as executor:
        if unknown := sorted(waived - GAPS.keys()):
            raise UsageError(f"There is nothing called {unknown[0]} to waive. There is: {', '.join(GAPS)}.")
        kernel = await executor.started()
        lowest = LOWEST_ABI["landlock" if kernel.no_namespaces else "full"]
        if kernel.abi < lowest:
            has = f"Landlock ABI {kernel.abi}" if kernel.abi else "no Landlock"
            raise SandboxUnavailable(
                f"This host has {has}, and ABI {lowest} is needed. Nothing ran. See `byleave doctor`."
            )
        if kernel.no_namespaces:
            from byleave_broker.backends.landlock.backend import LandlockCells

            cells: Cells = LandlockCells(executor, owner, kernel.no_namespaces, "network" in waived)
        else:
            cells = Cells(executor, owner)
        with closing(cells):
            yield cells


def hosts_wanted(policy: Policy, passed: Iterable[Scope]) -> list[str]:
    """What in a policy and a pass needs a network that is held to some hosts."""
    return [
        *policy.allowed_hosts,
        *(host for template in policy.templates for host in template.network),
        *(scope.resource for scope in passed if scope.nature == "network"),
        *(credential.host for credential in policy.credentials),
        *(f"port {port}" for port in policy.publish),
    ]
