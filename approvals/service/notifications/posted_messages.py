"""Where a channel has posted each card and each offer of a grant, so that it can be rewritten in place."""

from sqlmodel import col, select

from approvals.service.context import Db, Tx
from approvals.service.notifications.announce import refresh
from approvals.service.notifications.places import card_places
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.deliveries import PostedMessage
from approvals.store.tables.runs import Run


def messages_of_run(db: Db, run_id: str) -> list[PostedMessage]:
    return db.all(select(PostedMessage).where(PostedMessage.run_id == run_id).order_by(col(PostedMessage.ts)))


def expired_card_ids(db: Db, run_id: str) -> list[str]:
    """Of the run and those below it."""
    run = db.require(Run, run_id)
    in_tree = (Card.run_id >= run.id, Card.run_id <= ids.numbered_run_id(run.id, run.last_number))
    # LIKE keeps the planner on the index by run.
    expired = db.all(select(Card).where(*in_tree, col(Card.status).like("expired")))
    return [card.id for card in expired if expired_with(run, card)]


def expired_with(root: Run, card: Card) -> bool:
    """Such a card offers the grant. One that expired with a child's earlier deadline has none to offer."""
    return card.status == "expired" and (card.run_id == root.id or card.expires_ms >= root.deadline_ms)


def places_of_cards(db: Db, channel: str, card_ids: list[str]) -> list[str]:
    cards = filter(None, (db.get(Card, card_id) for card_id in card_ids))
    return [place for card in cards for place in card_places(db.context.policy, channel, card)]


def is_known_message(db: Db, channel: str, ts: str) -> bool:
    return db.get(PostedMessage, f"{channel}:{ts}") is not None


def note_message(tx: Tx, run_id: str, card_id: str | None, channel: str, ts: str, thread_ts: str, digest: str) -> None:
    message_id = f"{channel}:{ts}"
    if message := tx.get_for_update(PostedMessage, message_id):
        message.digest = digest
    else:
        place = {"channel": channel, "ts": ts, "thread_ts": thread_ts}
        tx.add(PostedMessage, id=message_id, run_id=run_id, card_id=card_id, digest=digest, **place)


def redraw_message(tx: Tx, target_id: str, card_id: str | None, channel: str, ts: str, thread_ts: str) -> None:
    """Redraws a message whose button was pressed, if it is out of date or its posting was never recorded.

    `target_id` is the card or run that the button names.
    """
    if run := tx.get(Run, ids.run_id_of(target_id)):
        note_message(tx, run.above[0] if run.above else run.id, card_id, channel, ts, thread_ts, digest="")
        refresh(tx, run, card_id)


def refresh_expired_cards(tx: Tx, run_id: str) -> None:
    """They show what became of the grant. Each gets a delivery of its own, so that two never rewrite it at once."""
    if run := tx.get(Run, run_id):
        for card_id in expired_card_ids(tx, run.id):
            refresh(tx, run, card_id)


def run_before(db: Db, run_id: str) -> str | None:
    run = db.get(Run, run_id)
    return run.parent_id if run else None


def thread_key(run_id: str) -> str:
    """The same for a run and its children, whose messages share a thread."""
    return ids.task_stem(run_id)
