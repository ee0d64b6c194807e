"""A person's changes to a card's arguments, as a document."""

from typing import Any

from msgspec import Struct

from approvals.store.tables.cards import Card, CardArguments
from approvals.values.packed_json import Packed


class EditView(Struct):
    """The card shows the action as changed. `before` has what the agent had sent in place of each of `arguments`."""

    arguments: dict[str, Any]
    before: dict[str, Any]


def why_not_editable(card: Card, stored: CardArguments) -> str | None:
    if card.question.action.kind == "model":
        return "A model call cannot be edited, since its card does not show the prompt."
    arguments = stored.arguments
    is_an_object = (
        memoryview(arguments)[0] == ord("{") if isinstance(arguments, Packed) else isinstance(arguments, dict)
    )
    if not (arguments and is_an_object):
        return "This action has no named arguments to change."
    if stored.request and stored.request.fields.get("connection", {}).get("unreadable"):
        return "The rules could not read all of this request, so it cannot be edited."
    return None if stored.request else "This card was filed by an earlier release, so it cannot be edited."
