"""A wrapped agent's own shell and edit tools, in a task.

The kernel holds them to the rules on paths and hosts. Rules on commands hold through the agent's hook,
which like those rules themselves stops accidents, and is no boundary.
"""

from byleave_broker.calls.call import Call
from byleave_broker.session.session import Session
from byleave_policies.model import Facet
from byleave_policies.policy import Policy

_LIKE_ITS_OWN = ("bash", "exec", "read", "write", "edit", "delete")
_LEFT = "It was left to the agent's own shell, in the task. Its result is not known."
_ELSEWHERE = (
    "This command needs a question or more permissions than your own shell has. "
    "Run it with the tool `bash` of the MCP server `byleave`."
)


def objection(policy: Policy, *, hooked: bool) -> str:
    """Why an agent in a task must do without its own tools, or nothing."""
    if not policy.is_unasked_task:
        return f"the {policy.preset} preset lets nothing be changed unasked"
    for name in _LIKE_ITS_OWN:
        if (ruling := policy.rule(Facet("tool", name))).verdict != "allow":
            return f"{ruling.reasons[0].rule} has a rule on the tool {name}"
    if hooked:
        return ""
    for rule in policy.rules:
        if rule.nature == "execute" and rule.verdict != "allow":
            return f"{rule.where} has a rule on commands, and this agent's commands cannot be checked"
    return ""


async def check_command(session: Session, agent: Call, script: str, cwd: str) -> str:
    """Decide and record a command of the agent's own shell. Gives why it must not run there, or nothing."""
    await session.refresh()
    if cwd == session.workspace:
        operation = session.preflight.operation("bash", {"command": script})
    else:
        operation = session.preflight.operation(
            "exec", {"command": "/bin/bash", "args": ["-c", script], "cwd": cwd}
        )
    if operation.plan is None:
        return operation.problem
    decision, needs = operation.decision, operation.decision.authority
    if decision.verdict == "ask" or any((needs.read, needs.write, needs.network, needs.reveal)):
        return _ELSEWHERE
    session.budget.check("calls")
    session.budget.spend(calls=1)
    call = session.start(operation, operation.plan)
    if decision.verdict == "deny":
        for ruling in decision.deciding:
            call.refuse(ruling)
        return session.finish(call.denied(), "", 0).output
    agent.host_answers.clear()  # An answer for once was for an earlier command.
    call.notes.append(_LEFT)
    session.finish(call.result("ok"), "", 0)
    return ""
