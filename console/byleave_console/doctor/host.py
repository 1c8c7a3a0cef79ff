"""What this host's kernel offers, what is missing, and how to mend that."""

import os
import sys
from collections.abc import Iterator
from importlib import resources

from byleave_broker.api.agents import GAPS, NoProject, examining, read_regular, runtime
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.policy import load
from byleave_broker.api.workspace import Options, inside, workspace_state
from byleave_console.doctor.findings import Finding

_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_PROFILE = (
    "Give this program a profile of its own: byleave doctor --apparmor | sudo tee /etc/apparmor.d/byleave "
    "&& sudo apparmor_parser -r /etc/apparmor.d/byleave"
)
_ELSEWHERE = (
    "In a container, allow user namespaces in its seccomp profile and leave /proc unmasked. "
    "On a host, user.max_user_namespaces must be above 0."
)
_UNSUPERVISED = "Lift that restriction, or start Byleave outside the sandbox or container that sets it."
_ON_STAGES = (
    "So each command that writes runs on a stage, a background job cannot write the workspace, "
    "and a refused write that a program hides goes unseen"
)
_HOLDS = (
    "secrets, protected paths, reads and writes outside the workspace, per-host network, the agent's lockdown"
)
_LOST = "UDP, hiding a job's servers from the host, a private /tmp, hiding the names of files and processes"


def of_kernel(kernel: examining.Host) -> Iterator[Finding]:
    if kernel.abi < kernel.needed_abi:
        mend = (
            "Use Linux 6.2 or later with landlock in its lsm= list. A container must allow Landlock's calls."
        )
        yield Finding("Landlock", "failed", f"ABI {kernel.abi}; {kernel.needed_abi} is needed", mend)
    else:
        yield Finding("Landlock", "ok", f"ABI {kernel.abi}, Linux {os.uname().release}")
    yield _of_supervision(kernel)
    if not kernel.no_namespaces:
        yield Finding("tier", "ok", "full: namespaces, Landlock and seccomp")
        return
    restricted = "no capabilities" in kernel.no_namespaces or read_regular(_APPARMOR, 16) == b"1\n"
    cause = ", as under Ubuntu's AppArmor restriction" if restricted else ""
    yield Finding(
        "tier", "weaker", f"landlock: {kernel.no_namespaces}{cause}", _PROFILE if restricted else _ELSEWHERE
    )
    if kernel.abi >= kernel.needed_abi and not kernel.unsupervised:
        yield Finding("still enforced", "ok", _HOLDS)
        waivers = " ".join(f"With --waive {name}, {effect}." for name, effect in GAPS.items())
        yield Finding("not enforced", "weaker", _LOST, waivers)


def _of_supervision(kernel: examining.Host) -> Finding:
    if not kernel.unsupervised:
        return Finding("supervision", "ok", "a seccomp listener checks each job's writes")
    if kernel.no_namespaces:
        detail = f"{kernel.unsupervised}. The landlock tier cannot do without, so nothing runs"
        return Finding("supervision", "failed", detail, _UNSUPERVISED)
    return Finding("supervision", "weaker", f"{kernel.unsupervised}. {_ON_STAGES}", _UNSUPERVISED)


def of_workspace(options: Options) -> Iterator[Finding]:
    try:
        setup = load(options)
        workspace_state(workspace := setup.policy.place.workspace)
    except NoProject as error:
        yield Finding("workspace", "weaker", str(error))
        return
    except (ByleaveError, OSError) as error:
        yield Finding("policy", "failed", str(error))
        return
    yield Finding("policy", "ok", f"the {setup.policy.preset} preset, for {workspace}")
    yield from (Finding("policy", "weaker", warning) for warning in setup.warnings)
    if any(inside(folder, workspace) for folder in runtime()):
        detail = "Byleave's own code lies in the workspace, so those folders are read-only in the sandbox"
        yield Finding("installation", "weaker", detail, "Install it apart, with `uv tool install`.")


def of_ceilings(options: Options, tier: str | None) -> Iterator[Finding]:
    try:
        setup = load(options, even_home=True)
    except (ByleaveError, OSError):
        return  # `of_workspace` says why.
    yield from (
        Finding("ceiling", "ok", f"{path} applies above every layer") for path in setup.loaded.stack.ceilings
    )
    for bound in setup.policy.ceiling.named("tier"):
        if tier and tier not in bound.most:
            detail = f"{bound.where} needs the {bound.most[-1]} tier, so no session starts on this host"
            yield Finding("ceiling", "failed", detail)


def apparmor_profile() -> str:
    """A profile for the very interpreter that runs the executor."""
    template = resources.files(__package__).joinpath("apparmor.profile").read_text("utf-8")
    program = "".join(f"\\{c}" if c in '\\"*?[]{}^' else c for c in os.path.realpath(sys.executable))
    return template.replace("PROGRAM", program)
