"""Reading what is stored: the ledger and the agent's conversations."""

from typing import TYPE_CHECKING

from byleave_broker.ledger.reader import Reader, Row, ledger_path, nothing_recorded

if TYPE_CHECKING:
    from byleave_broker.agent_host.store import Saved, Store


def open_conversations(workspace: str) -> "Store":
    from byleave_broker.agent_host.store import Store

    return Store(workspace)
