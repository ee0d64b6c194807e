"""Finding out whether the database takes writes."""

import logging
import secrets

from approvals.errors import Unavailable
from approvals.service.context import Tx
from approvals.service.service import Service
from approvals.store.database import unavailable
from approvals.store.tables.installation import Fact

# A disk that has just refused a write may still have room for a few bytes.
_BYTES_AFTER_AN_OUTAGE = 256 * 1024

log = logging.getLogger(__name__)


class WriteProbe:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._outages_recovered_from = 0

    async def can_write(self) -> bool:
        outages = self._service.store.writer.outages
        filling = secrets.token_hex(_BYTES_AFTER_AN_OUTAGE // 2) if outages > self._outages_recovered_from else ""
        try:
            await self._service.write_async(_write_and_delete, filling)
        except Unavailable:
            return False
        except Exception:
            log.exception("The database takes no writes")
            return False
        self._outages_recovered_from = outages
        return True


def not_writable() -> Unavailable:
    """The store's own refusal, for the server, which may not import the store."""
    return unavailable()


def _write_and_delete(tx: Tx, filling: str) -> None:
    """It queues and commits like a decision, but it leaves nothing and blocks nobody."""
    tx.delete(Fact, tx.add(Fact, id=f"probe_{secrets.token_hex(8)}", value=filling).id)
