"""The approver of a session that has no terminal."""

from byleave_broker.calls import remote_approval
from byleave_broker.calls.questions import Answer, Question


async def attached(question: Question) -> Answer:
    return await remote_approval.ask_attached(question)
