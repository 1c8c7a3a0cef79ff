"""Reading what is stored: the ledger, and the agent's conversations and memory."""

from typing import TYPE_CHECKING

from byleave_broker.ledger.pages import Pages, Totals, holding
from byleave_broker.ledger.reader import Reader, Row, ledger_path, nothing_recorded

if TYPE_CHECKING:
    from byleave.results import Result
    from byleave_broker.agent_host.store import Saved
    from byleave_broker.agent_host.upkeep import Upkeep
    from byleave_broker.session.session import Session


def open_conversations(workspace: str) -> "Upkeep":
    from byleave_broker.agent_host.upkeep import Upkeep

    return Upkeep(workspace)


async def ingest(session: "Session", store: "Upkeep", path: str) -> "Result":
    from byleave_broker.agent_host import ingesting

    return await ingesting.ingest(session, store.open_memory(), path)
