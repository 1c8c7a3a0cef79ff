"""The quick trial: each kind of process is started for real, and does one piece of work."""

from byleave.results import Result
from byleave_broker.agent.process import AgentProcess
from byleave_broker.agent.start import start_agent
from byleave_broker.broker import open_session
from byleave_broker.errors import ByleaveError
from byleave_broker.questions import nobody
from byleave_console.doctor.canaries import Canaries
from byleave_console.doctor.findings import Finding

_LIMITS = (
    "memory_mb, processes, cpu_secs, file_mb and temp_mb are enforced by resource limits and by sampling, "
    "not by a cgroup: a job can be over for a moment before it is ended"
)


async def try_everything(canaries: Canaries) -> list[Finding]:
    findings = [await try_agent()]
    async with open_session(canaries.options(), nobody) as session:
        ran = await session.call("bash", {"command": "echo one > made-1"})
        findings.append(_worked("commands", ran, "a command ran in a cell"))
        read = await session.call("read", {"path": "made-1"})
        findings.append(_worked("file tools", read, "a file tool ran in a cell"))
    async with open_session(canaries.options("review"), nobody) as session:
        staged = await session.call("bash", {"command": "cp made-1 made-2"})
        findings.append(_worked("stages", staged, "a command ran on a stage, and its change was applied"))
    return [*findings, Finding("limits", "ok", _LIMITS)]


async def try_agent() -> Finding:
    agent = AgentProcess(start_agent())
    try:
        await agent.confirm_lockdown()
    except ByleaveError as error:
        return Finding("agent", "failed", str(error), promise=1)
    finally:
        agent.kill()
    return Finding(
        "agent", "ok", "it locked itself down, and open, socket, exec and fork then failed", promise=1
    )


def _worked(name: str, result: Result, detail: str) -> Finding:
    if result.status == "ok":
        return Finding(name, "ok", detail)
    return Finding(name, "weaker" if name == "stages" else "failed", result.output.strip())
