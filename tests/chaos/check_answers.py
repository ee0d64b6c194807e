"""An edited original never runs, a standing approval keeps to its terms, and a decline never follows a grant."""

import math

from tests.chaos.check_writes import billionths
from tests.chaos.stored import grouped


def unapproved_edits(journal, store):
    """Nobody answers a mail's later cards, so all that may run is what its one approval named."""
    asks, approved = _asks_by_card(journal), {}
    for told in journal.answered("approve"):
        if told.reply.status == "approved" and (asked := asks.get(told.request.target)) and asked["name"] == "mail":
            arguments = asked["arguments"] | told.request.body.get("arguments", {})
            approved[arguments["item"]] = arguments
    mails = (told for told in journal.allows() if told.request.body["name"] == "mail")
    for item, allows in grouped(mails, lambda told: told.request.body["arguments"]["item"]).items():
        if len({told.reply.action_id for told in allows}) > 1:
            yield f"one approval let each of these run: {allows}"
        for told in allows:
            if told.request.body["arguments"] != approved.get(item):
                yield f"{approved.get(item)} was approved, and something else ran: {told}"


def passed_standing_terms(journal, store):
    """The terms are those that the approver sent, not those that were stored."""
    by_card, by_action = _asks_by_card(journal), journal.asks()
    given = {told.reply.standing.id: told for told in journal.answered("approve") if told.reply.standing}
    revoked = {told.request.target: told.received for told in reversed(journal.answered("revoke"))}
    unasked = (
        action for action in store.allowed if action.standing_id or (action.name == "ship" and not action.card_id)
    )
    for standing_id, uses in grouped(unasked, lambda action: action.standing_id).items():
        if standing_id not in given:
            yield f"{uses[0].id} was allowed with no approval of any kind"
            continue
        terms, card = given[standing_id].request.body["standing"], store.cards[given[standing_id].reply.id]
        run, shown = store.runs[card.run_id], by_card[card.id]
        if len(uses) > terms.get("max_uses", math.inf):
            yield f"{standing_id} was used {len(uses)} times against {terms}"
        if "max_usd" in terms and sum(use.need["cost"]["amount"] for use in uses) > billionths(terms["max_usd"]):
            yield f"{standing_id} allowed more dollars than {terms}"
        for use in uses:
            asked = by_action[use.id].request
            if _scope(use.run, asked.body, terms) != _scope(run, shown, terms):
                yield f"{use.id} is outside the scope of {standing_id}"
            if terms["for"] != "run" and use.allowed_ms >= card.ended_ms + terms["for"] * 1000:
                yield f"{use.id} came after the time of {standing_id}"
            if asked.first_sent > revoked.get(standing_id, math.inf):
                yield f"{use.id} was asked for after {standing_id} was revoked"


def _scope(run, asked, terms):
    topmost = (run.above or [run.id])[0] if terms["for"] == "run" else None
    return run.key_id, run.profile, topmost, asked["name"], asked["destination"]


def _asks_by_card(journal):
    return {told.reply.card.id: told.request.body for told in journal.answered("ask") if told.reply.card}


def late_declines(journal, _store):
    granted = {told.request.target: told.received for told in reversed(journal.answered("grant"))}
    for told in journal.answered("decline"):
        if told.request.first_sent > granted.get(told.request.target, math.inf):
            yield f"a run was declined after it had been granted: {told}"
