"""The installation's named values, which are rows of `Fact`."""

from approvals.service.context import Tx
from approvals.store.tables.installation import Fact


def locked_fact(tx: Tx, name: str, initial: str = "") -> Fact:
    """Locks the row, and creates it with the value `initial` if there is none yet."""
    return tx.get_for_update(Fact, name) or tx.add(Fact, id=name, value=initial)
