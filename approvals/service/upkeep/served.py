"""What the server leaves in its database for the commands that are run beside it."""

import msgspec

from approvals.service.context import Db, Tx
from approvals.store.tables.installation import Fact


class Served(msgspec.Struct):
    """How the server last ran. The shell in which someone types a command seldom has all of its settings."""

    public_url: str
    policy: str


def remember_server(tx: Tx) -> None:
    context = tx.context
    served = Served(context.settings.public_url, str(context.policy_file.path.absolute()))
    fact = tx.get(Fact, "served") or tx.add(Fact, id="served", value="")
    fact.value = msgspec.json.encode(served).decode()


def last_served(db: Db) -> Served | None:
    fact = db.get(Fact, "served")
    return msgspec.json.decode(fact.value, type=Served) if fact else None
