"""Compares the API's own log with the store. It shares no code with the server."""

import json
from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from tests.chaos.cluster import connect
from tests.chaos.connections.load import FORM, encoded
from tests.chaos.stored import grouped

_ALLOWED = """
SELECT actions.id, actions.name, actions.charge, actions.need, actions.reference, cards.status, cards.question,
card_arguments.arguments FROM actions LEFT JOIN cards ON cards.id = actions.card_id
LEFT JOIN card_arguments ON card_arguments.id = actions.card_id WHERE actions.allowed_ms IS NOT NULL
"""
_NOT_SHOWN = {"host", "authorization", "content-length", "accept", "accept-encoding", "user-agent", "idempotency-key"}
_CENT = 10**7


@dataclass
class Allowed:
    id: str
    path: str
    outcome: str | None
    payout: int | None
    reference: str | None
    card_status: str | None
    # The method, path, headers and body that its card shows.
    shown: tuple | None


def read_allowed(environ):
    with connect(environ) as connection:
        return [_allowed(*row) for row in connection.execute(_ALLOWED)]


def _allowed(action_id, name, charge, need, reference, card_status, question, arguments):
    shown = None
    if card_status:
        action, fields = json.loads(question)["action"], json.loads(arguments)
        headers = fields.pop("(headers)")
        shown = (
            action["method"],
            urlsplit(action["destination"]).path,
            headers,
            encoded(headers["content-type"], fields),
        )
    outcome, payout = charge and json.loads(charge)["outcome"], json.loads(need)["payout"]["amount"]
    return Allowed(action_id, name.split()[2], outcome, payout, reference, card_status, shown)


def findings(logs, allowed):
    """What is wrong, under the name of each check that found something."""
    found = {check.__name__: list(check(logs, allowed)) for check in (unallowed_writes, doubled_writes, wrong_outcomes)}
    return {name: lines for name, lines in found.items() if lines}


def _on_the_wire(write):
    headers = {name: value for name, value in write.headers.items() if name not in _NOT_SHOWN}
    return write.method, write.path, headers, write.body


def unallowed_writes(logs, allowed):
    """Each arrival has an allowed action of its own, whose card, or else whose agent's request, it is to the byte."""
    unused = grouped(allowed, lambda action: action.path)
    for arrival in logs.arrivals:
        cents = parse_qs(arrival.body.decode()).get("amount", [0])[0] if FORM in arrival.headers.values() else 0
        fitting = [
            action
            for action in unused.get(arrival.path, [])
            if _on_the_wire(arrival) == (action.shown or _on_the_wire(logs.sent[action.path]))
            and (action.payout or 0) == int(cents) * _CENT
            and (action.card_status == "approved" or (action.card_status is None and arrival.method == "POST"))
        ]
        if fitting:
            unused[arrival.path].remove(fitting[0])
        else:
            yield f"{arrival} is none of {unused.get(arrival.path)}"


def doubled_writes(logs, _):
    """Only a write that the API turned down may come again."""
    taken = Counter(arrival.path for arrival in logs.arrivals if arrival.status != 400)
    yield from (f"{path} came {count} times" for path, count in taken.items() if count > 1)


def wrong_outcomes(logs, allowed):
    """`succeeded` and `failed` need the API's word, and nothing that arrived is `not_executed`."""
    arrivals = grouped(logs.arrivals, lambda arrival: arrival.path)
    for path, actions in grouped(allowed, lambda action: action.path).items():
        said, kept = Counter(one.status for one in arrivals.get(path, [])), Counter(one.outcome for one in actions)
        may_have_arrived = kept.total() - kept["not_executed"]
        if kept[None] or kept["succeeded"] > said[200] or kept["failed"] > said[400] or said.total() > may_have_arrived:
            yield f"{path} was answered {dict(said)}, and is settled as {dict(kept)}"
    by_id = {action.id: action for action in allowed}
    for status, action_id in logs.answers:
        action = by_id.get(action_id)
        if status == 200 and not (action and action.outcome == "succeeded"):
            yield f"an agent was told that {action_id} succeeded, and the store has {action}"
        elif status == 200 and action.payout and action.reference != action.path:
            yield f"{action} has lost its reference"
