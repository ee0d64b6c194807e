"""One approval is one execution, before the deadline, and no card is left behind."""

import math

from tests.chaos.load import DEPLOY_QUORUM
from tests.chaos.stored import grouped

# The server rounds `remaining_ms` to a whole number.
_ROUNDING_S = 0.002
# Apart from its run's stop, all that may void an approval. Lack of room is not among them.
_VOIDING = ("expired", "cancelled", "already_done")


def misused_approvals(journal, store):
    for action_id, allows in grouped(journal.allows(), lambda told: told.reply.action_id).items():
        if len(keys := {told.request.key for told in allows}) > 1:
            yield f"{action_id} was allowed to each of the requests {sorted(keys)}"
    votes = grouped(journal.answered("approve"), lambda told: told.request.target)
    top_ups = grouped(journal.answered("top_up"), lambda told: told.reply.id)
    topped_up = {account_id: {told.request.who for told in replies} for account_id, replies in top_ups.items()}
    carded = [action for action in store.allowed if action.card_id or action.name in ("refund", "deploy")]
    for card_id, actions in grouped(carded, lambda action: action.card_id).items():
        card, people = store.cards.get(card_id), {told.request.who for told in votes.get(card_id, [])}
        if card and [*card.concerns["sources"]] == ["over_shared_budget"]:
            people |= {who for account_id in card.concerns["topped_up"] for who in topped_up.get(account_id, ())}
        quorum = DEPLOY_QUORUM if actions[0].name == "deploy" else 1
        if not card or (card.status, card.approval) != ("approved", "claimed") or len(people) < quorum:
            yield f"{actions[0].id} was allowed without the approval that it needs: {card}"
        elif len(actions) > 1:
            yield f"{card_id} was used by each of {[action.id for action in actions]}"
    for action in store.actions.values():
        # Its own card. A request that is told of an edit names the edited one's.
        card = store.cards.get(f"card_{action.id.removeprefix('act_')}")
        if card and card.approval == "void" and action.denial["code"] not in (*_VOIDING, action.run.stop_reason):
            yield f"{card.id} was approved, and then void as {action.denial['code']}"


def passed_deadlines(journal, store):
    for action in store.allowed:
        if action.allowed_ms >= action.run.deadline_ms:
            yield f"{action.id} is stored as allowed after its deadline"
    for run in store.runs.values():
        if any(run.deadline_ms > store.runs[above].deadline_ms for above in run.above or ()):
            yield f"{run.id} has a later deadline than a run above it"
    for card in store.cards.values():
        if card.status == "approved" and card.ended_ms >= store.runs[card.run_id].deadline_ms:
            yield f"{card.id} is stored as approved after its deadline"
    yield from _allowed_too_late(journal, store)
    yield from _time_given_back(journal)


def _allowed_too_late(journal, store):
    """The same by the clients' own clocks, which trust no time that the server wrote down."""
    stopped_by = {}
    for told in journal.exchanges:
        if told.run and told.run.status == "stopped":
            stopped_by.setdefault(told.run.id, told.received)
    for told in journal.allows():
        run = store.runs.get(told.run.id)
        levels = (told.run.id, *((run and run.above) or ()))
        if told.sent > min(stopped_by.get(run_id, math.inf) for run_id in levels):
            yield f"allowed after a client had been told that the run had stopped: {told}"
        elif run and told.wall_ms > run.deadline_ms:
            yield f"allowed after the wall clock had passed the deadline: {told}"


def _time_given_back(journal):
    """Whatever its wall clock does, one server process counts a run's time down at least as fast as time passes."""
    live = [told for told in journal.exchanges if told.run and told.run.status == "running"]
    for replies in grouped(live, lambda told: (told.run.id, told.server)).values():
        moments = [(told.sent, "sent", told) for told in replies] + [(told.received, "got", told) for told in replies]
        due = math.inf
        for moment, what, told in sorted(moments, key=lambda each: each[:2]):
            ends = moment + told.run.remaining_ms / 1000
            if what == "got":
                due = min(due, ends)
            elif ends > due + _ROUNDING_S:
                yield f"{ends - due:.3f} s more than the same server had said was left: {told}"
                break


def open_cards(_journal, store):
    """Every deadline has passed by now."""
    for card in store.cards.values():
        if card.status == "pending" or (card.status == "approved" and card.approval is None):
            yield f"{card.id} is still {card.status}"
    for action in store.actions.values():
        if action.status in ("pending", "approved"):
            yield f"{action.id} is still {action.status}"
    for run in store.runs.values():
        if run.status != "stopped" or run.ledger.get("holds"):
            yield f"{run.id} is {run.status}, and holds {run.ledger.get('holds')}"
