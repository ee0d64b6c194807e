"""Telling the channels, through the outbox, and the open pages."""

from approvals.service.context import Tx
from approvals.store import ids
from approvals.store.tables.deliveries import Delivery
from approvals.store.tables.runs import Run

OUTBOX_TOPIC = "outbox"
INBOX_TOPIC = "inbox"


def announce(tx: Tx, run: Run, event: str, card_id: str | None = None) -> None:
    """Call it straight after the `record` of the same change, whose number orders the deliveries."""
    if card_id or run.needs_grant or run.parent_id or run.successor_id:
        tx.wake(INBOX_TOPIC)
    for channel, wanted in tx.context.channels.items():
        if event in wanted:
            tx.add(
                Delivery,
                id=f"msg_{ids.stem(run.id)}{run.event_count:08x}_{event.replace('.', '_')}_{channel}",
                channel=channel,
                event=event,
                run_id=run.id,
                card_id=card_id,
                created_ms=tx.now_ms,
                due_ms=tx.now_ms,
            )
            tx.wake(OUTBOX_TOPIC)
