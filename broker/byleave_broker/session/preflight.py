"""Describes and decides a call. A real call starts with exactly this, so a preflight cannot differ."""

from byleave_broker.calls import complaints, denials
from byleave_broker.calls.call import Command, Plan
from byleave_broker.calls.operation import Operation
from byleave_broker.calls.tool import InvalidCall
from byleave_broker.running.placement import Stages, placed
from byleave_broker.sandbox.resolve import BadPath, Resolver
from byleave_broker.tools.registry import built_in_tools
from byleave_policies.decision_cache import DecisionCache
from byleave_policies.grants import Grants
from byleave_policies.model import Facet
from byleave_policies.policy import Policy


class Preflight:
    def __init__(
        self,
        policy: Policy,
        grants: Grants | None = None,
        resolver: Resolver | None = None,
        stages: Stages | None = None,
    ) -> None:
        self.policy = policy
        self.grants = Grants() if grants is None else grants
        self.resolver = resolver or Resolver(policy.place)
        self.stages = stages or Stages()
        self.tools = built_in_tools()
        self.cache = DecisionCache(policy)
        self.problem = ""
        """Why the policy on disk cannot be used. While there is one, every call is denied."""

    def adopt(self, policy: Policy, problem: str) -> None:
        self.policy, self.problem, self.cache = policy, problem, DecisionCache(policy)
        self.resolver.adopt(policy.place)
        self.tools.adopt(policy)

    def operation(self, tool: str, args: object) -> Operation:
        workspace = self.policy.place.workspace
        try:
            plan = self._describe(tool, args)
        except (InvalidCall, BadPath) as error:
            return Operation(tool, args, workspace, problem=str(error))
        if self.problem:
            return Operation(tool, args, workspace, plan, denials.unjudged(Facet("tool", tool), self.problem))
        decision = self.cache.judge(plan.request, self.grants, self.resolver)
        if plan.amend and decision.verdict != "deny":
            decision = plan.amend(decision)
        notes: tuple[str, ...] = ()
        if isinstance(plan.job, Command) and decision.verdict != "deny":
            decision, notes = placed(tool, plan.job, decision, self.stages, self.policy, self.grants)
        return Operation(tool, args, workspace, plan, decision, notes=notes)

    def _describe(self, name: str, args: object) -> Plan:
        if (tool := self.tools.get(name)) is None:
            raise InvalidCall(complaints.no_such_tool(name, self.tools))
        return tool.describe(tool.validate(args), self.resolver)
