"""Has a locked-down agent parse skills, for a front that lists or installs them."""

from collections.abc import Iterable

from byleave.conversation import ListSkills, SkillFiles, SkillList
from byleave_broker.agent_host.process import AgentProcess, Phase
from byleave_broker.base.launch import start_agent


async def list_skills(found: Iterable[SkillFiles], disabled: Iterable[str]) -> SkillList:
    agent = AgentProcess(start_agent())
    try:
        await agent.confirm_lockdown()
        listed = await agent.exchange(ListSkills(tuple(found), tuple(disabled)), Phase.LISTING)
        return listed if isinstance(listed, SkillList) else agent.fail("listed no skills")
    finally:
        agent.kill()
