"""For the commands that work on the server's own database."""

import os

import msgspec

from approvals.service.context import Db, Tx
from approvals.service.service import Service
from approvals.store.tables.installation import Fact


class Served(msgspec.Struct):
    """How the server last ran. The shell in which someone types a command seldom has all of its settings."""

    public_url: str
    policy: str


def open_service(*, with_policy: bool = True) -> Service:
    """Its links point to where the server last ran, unless APPROVALS_PUBLIC_URL says otherwise.

    Without the policy it opens even while that file is broken, as it must to halt a key or remove a person.
    """
    service = Service(os.environ if with_policy else {**os.environ, "APPROVALS_POLICY": ""})
    context = service.context
    if "public_url" not in context.settings.model_fields_set and (served := service.read(last_served)):
        context.settings = context.settings.model_copy(update={"public_url": served.public_url})
    return service


def remember_server(tx: Tx) -> None:
    context = tx.context
    served = Served(context.settings.public_url, str(context.policy_file.path.absolute()))
    fact = tx.get(Fact, "served") or tx.add(Fact, id="served", value="")
    fact.value = msgspec.json.encode(served).decode()


def last_served(db: Db) -> Served | None:
    fact = db.get(Fact, "served")
    return msgspec.json.decode(fact.value, type=Served) if fact else None
