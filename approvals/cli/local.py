"""For the commands that work on the server's own database."""

import os

from approvals.service.context import Db, Tx
from approvals.service.service import Service
from approvals.store.tables.installation import Fact


def open_service() -> Service:
    """Its links point to where the server last ran, unless APPROVALS_PUBLIC_URL says otherwise."""
    service = Service(os.environ)
    settings = service.context.settings
    if "public_url" not in settings.model_fields_set and (url := service.read(_served_url)):
        service.context.settings = settings.model_copy(update={"public_url": url})
    return service


def remember_server(tx: Tx) -> None:
    url = tx.context.settings.public_url
    fact = tx.get(Fact, "public_url") or tx.add(Fact, id="public_url", value=url)
    fact.value = url


def _served_url(db: Db) -> str | None:
    fact = db.get(Fact, "public_url")
    return fact.value if fact else None
