"""What the pages and the webhooks said is what the store has, and every card was announced."""

from tests.chaos.bystanders import VISITOR


def untrue_pages(journal, store):
    for visit in journal.visits:
        if card_id := visit.denied_card_id:
            card = store.cards.get(card_id)
            if not card or (card.status, card.decided_by) != ("denied", VISITOR):
                yield f"the store does not bear out {visit}"


def wrong_notifications(journal, store):
    notified = set(journal.notified)
    due = {("card.filed", card_id) for card_id in store.cards}
    due |= {(f"card.{card.status}", card.id) for card in store.cards.values() if card.status in ("approved", "denied")}
    yield from (f"{event} of {card_id} was never delivered" for event, card_id in due - notified)
    yield from (f"{event} of {card_id} was delivered, and never happened" for event, card_id in notified - due)
