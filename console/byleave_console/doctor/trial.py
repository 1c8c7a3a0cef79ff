"""The quick trial: each kind of process is started for real, and does one piece of work."""

from byleave.results import Result
from byleave_broker.api.agents import errands, examining
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.sessions import nobody, open_session
from byleave_console.doctor.canaries import Canaries
from byleave_console.doctor.findings import Finding

_SAMPLED = "are enforced by resource limits and by sampling, so a job can be over for a moment"
_DELEGATE = "For a hard limit, start Byleave with: systemd-run --user --scope -p Delegate=yes byleave ..."


async def try_everything(canaries: Canaries) -> list[Finding]:
    findings = [await try_agent()]
    async with open_session(canaries.options(), nobody) as session:
        ran = await session.call("bash", {"command": "echo one > made-1"})
        findings.append(_worked("commands", ran, "a command ran in the sandbox"))
        read = await session.call("read", {"path": "made-1"})
        findings.append(_worked("file tools", read, "a file tool ran in the sandbox"))
    async with open_session(canaries.options("review"), nobody) as session:
        staged = await session.call("bash", {"command": "cp made-1 made-2"})
        findings.append(_worked("stages", staged, "a command ran on a stage, and its change was applied"))
    return findings


def of_limits() -> Finding:
    """Before any executor has run, since its cells can outlast it for a moment, as strangers."""
    if examining.has_delegated_cgroup():
        held = "memory_mb and processes are enforced by a delegated cgroup; cpu_secs, file_mb and temp_mb"
        return Finding("limits", "ok", f"{held} {_SAMPLED}")
    sampled = "there is no delegated cgroup: memory_mb, processes, cpu_secs, file_mb and temp_mb"
    return Finding("limits", "ok", f"{sampled} {_SAMPLED}", _DELEGATE)


async def try_agent() -> Finding:
    try:
        await errands.confirm_lockdown()
    except ByleaveError as error:
        return Finding("agent", "failed", str(error), promise=1)
    return Finding(
        "agent", "ok", "it locked itself down, and open, socket, exec and fork then failed", promise=1
    )


def _worked(name: str, result: Result, detail: str) -> Finding:
    if result.status == "ok":
        return Finding(name, "ok", detail)
    why = result.denials[0].reason if result.denials else result.output.strip()
    return Finding(name, "weaker" if name == "stages" else "failed", why)
