"""The cell of a wrapped agent: system folders, a home of its own, and an empty folder for a workspace."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace

from byleave_broker.base import folders
from byleave_broker.base.errors import UsageError
from byleave_broker.base.paths import inside, inside_any
from byleave_broker.calls.call import Call, Command, Plan
from byleave_broker.calls.operation import Operation
from byleave_broker.sandbox.configured_programs import forbidden
from byleave_broker.sandbox.profile import Folder, Profile
from byleave_broker.secrets.credential_files import holds_secret
from byleave_broker.session.session import Session
from byleave_executor.protocol import CommandJob
from byleave_policies.model import Authority, Decision, Facet, Reason, Request, Ruling

MODEL_PORT = 4100
TOOLS_PORT = 4101
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
BRIDGE = "/run/byleave/mcp"
"""To the agent, a stdio MCP server."""
PLACEHOLDER = "byleave-holds-the-key"

_NAMED = Reason("built-in", "The person named it on the command line.")
_BRIDGE_SCRIPT = f"""#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/{TOOLS_PORT} || exit
cat <&3 &
trap "kill $! 2>/dev/null" EXIT
cat >&3
"""


def find_program(session: Session, name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise UsageError(f"There is no program {name}.")
    if inside_any(program := os.path.realpath(found), session.rules.view.project):
        raise UsageError(
            f"{found} lies in the workspace, which a wrapped agent cannot see. Install it elsewhere."
        )
    # Some programs, such as a virtual environment's Python, find their files by the name they were run as.
    found = os.path.abspath(found)
    return found if inside_any(found, session.rules.view.system) else program


def agent_authority(session: Session, program: str, read: Sequence[str]) -> Authority:
    view = session.rules.view
    facets = [session.preflight.resolver("read", os.path.abspath(path)) for path in (program, *read)]
    for facet in facets:
        if not os.path.exists(facet.resource):
            raise UsageError(f"--read {facet.resource} does not exist.")
        if any(inside(facet.resource, each) or inside(each, facet.resource) for each in view.project):
            raise UsageError(
                f"--read {facet.resource} overlaps the workspace, which a wrapped agent cannot see."
            )
    for ruling in forbidden(session.policy, facets):
        raise UsageError(f"{ruling.reasons[0].rule} denies reading {ruling.facet.resource}.")
    return Authority(read=tuple(facet.resource for facet in facets))


def start_agent(session: Session, argv: Sequence[str], authority: Authority) -> Call:
    """Record the agent's start, which the person asked for by naming it."""
    text = shlex.join(argv)[:4096]
    plan = Plan(Request("wrap"), Command(text, tuple(argv), session.workspace))
    decision = Decision("allow", (Ruling(Facet("tool", "wrap"), "allow", (_NAMED,)),), authority)
    operation = Operation("wrap", {"command": text}, session.workspace, plan, decision, sees_workspace=False)
    return session.start(operation, plan)


def agent_profile(session: Session, call: Call, name: str) -> Profile:
    place, scratch = session.policy.place, session.scratch
    profile = session.runner.programs.profile(call, workspace=False)
    home = folders.workspace_state(place.workspace) / "homes" / ("agent-" + re.sub(r"[^\w.-]", "_", name))
    own = [Folder(place.home, scratch.make(str(home)), writable=True)]
    if place.workspace != place.home:  # So the paths that the agent tells its model are true.
        own.append(Folder(place.workspace, scratch.make(f"{scratch.folder}/empty"), writable=False))
    return replace(
        profile,
        folders=tuple(own),
        deny_read=tuple(path for path in profile.deny_read if path != place.workspace),
        files=(*profile.files, (BRIDGE, _BRIDGE_SCRIPT)),
    )


def agent_job(
    session: Session, argv: tuple[str, ...], provider: str, variables: dict[str, str], terminal: bool
) -> CommandJob:
    """With no variable that holds a secret, whatever the policy passes to commands."""
    env = {
        name: value
        for name, value in session.rules.view.env.items()
        if session.secrets.redact(value) == value and not (name in os.environ and holds_secret(name, value))
    }
    url = MODEL_URL + ("/v1" if provider == "openai" else "")
    own = {f"{provider.upper()}_BASE_URL": url, f"{provider.upper()}_API_KEY": PLACEHOLDER}
    env |= own | {"BYLEAVE_MCP": BRIDGE, "PWD": session.workspace} | variables
    return CommandJob(argv, session.workspace, env, terminal)
