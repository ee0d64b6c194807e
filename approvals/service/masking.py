"""The one place where an agent's text is masked. Each verb calls it before it takes its turn at the store."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from pydantic import BaseModel

from approvals.enforcer.edits import as_sent
from approvals.enforcer.intent import Intent
from approvals.enforcer.requests import Settlement
from approvals.enforcer.standing import Scope, scope_of
from approvals.enforcer.verdicts import LONGEST_MARK, Concerns, Deny, Why
from approvals.keyring import Keyring
from approvals.service.inputs import Finishing, Opening
from approvals.store.tables.question import CardAction
from approvals.values.fields import MAX_NAME_LENGTH
from approvals.values.masking import MASK, mask, mask_identifier, mask_text
from approvals.values.text import shorten

M = TypeVar("M", bound=BaseModel)

_LABEL_LENGTH = _WHY_LENGTH = 300
_RECIPIENTS_IN_A_LABEL = 20
# Stands for a secret in a request that will be read again. Brackets mean something in a URL and to a shell.
PLAIN_MASK = "xmaskedx"

# Agents use the same few tools and places again and again.
_mask_repeated = lru_cache(maxsize=1024)(mask_text)


def stored_identifier(keyring: Keyring, text: str, limit: int | None = MAX_NAME_LENGTH) -> str:
    """The text itself, unless it holds a secret."""
    return mask_identifier(text, lambda whole: keyring.digest("identifier", whole), limit)


def masked_opening(keyring: Keyring, opening: Opening) -> Opening:
    recipients = [stored_identifier(keyring, recipient, None) for recipient in opening.recipients or ()]
    identifiers = {
        "task_id": opening.task_id and stored_identifier(keyring, opening.task_id),
        "tags": {name: stored_identifier(keyring, value) for name, value in (opening.tags or {}).items()},
        "recipients": recipients or None,
    }
    return _with_masked(opening, "purpose", "process").model_copy(update=identifiers)


def masked_settlement(settlement: Settlement) -> Settlement:
    return _with_masked(settlement, "reference", "remote_state")


def masked_finishing(finishing: Finishing) -> Finishing:
    return _with_masked(finishing, "note")


def stored_filters(keyring: Keyring, query: M) -> M:
    """A search that names an identifier in full finds it under the form in which it is stored."""
    query = _with_stored_identifiers(keyring, query, "task_id", "task_class", "tenant", "entry_point")
    if tags := vars(query).get("tag"):
        query = query.model_copy(update={"tag": {name: stored_identifier(keyring, tags[name]) for name in tags}})
    words = [stored_identifier(keyring, word) for word in (vars(query).get("q") or "").split()]
    return query.model_copy(update={"q": " ".join(words)}) if words else query


def _with_masked(model: M, *names: str) -> M:
    masked = {name: mask_text(text) for name in names if (text := getattr(model, name))}
    return model.model_copy(update=masked) if masked else model


def _with_stored_identifiers(keyring: Keyring, model: M, *names: str) -> M:
    stored = {name: stored_identifier(keyring, text) for name in names if (text := vars(model).get(name))}
    return model.model_copy(update=stored)


class ActionLabels(NamedTuple):
    """What the row of every action shows."""

    name: str
    destination: str | None
    operation: str | None
    model: str | None


def action_labels(keyring: Keyring, intent: Intent) -> ActionLabels:
    request = intent.request
    places = [place.text for place in intent.destinations[:1]] or intent.recipients[:_RECIPIENTS_IN_A_LABEL]
    return ActionLabels(
        name=_label([request.name]),
        destination=_label(places) or None,
        operation=request.operation and stored_identifier(keyring, request.operation),
        model=request.model and _label([request.model]),
    )


def _label(texts: list[str]) -> str:
    return shorten(", ".join(map(_mask_repeated, texts)), _LABEL_LENGTH)


def secret_identifiers(keyring: Keyring, intent: Intent) -> dict[str, str]:
    """The stored form of each thing that an approval may name and that holds a secret, such as a webhook's URL."""
    places = [place.place for place in intent.places_reached if _mask_repeated(place.text) != place.text]
    named = (intent.request.name, *intent.recipients, *places)
    return {text: stored_identifier(keyring, text, None) for text in named if _mask_repeated(text) != text}


class MaskedCard(NamedTuple):
    """What only a card stores."""

    action: CardAction
    justification: str | None
    arguments: Any
    # The request's other fields, from which an edit is judged.
    fields: dict[str, Any]


def masked_card(intent: Intent, action: CardAction) -> MaskedCard:
    """Every field of `action` is masked, so that a new one cannot be forgotten."""
    fields = _with_every_text_masked(msgspec.to_builtins(action))
    fields |= {"name": intent.stored_form(action.name), "recipients": [*map(intent.stored_form, action.recipients)]}
    justification = intent.request.justification
    return MaskedCard(
        msgspec.convert(fields, CardAction),
        justification and mask_text(justification),
        mask(intent.request.arguments),
        _with_every_text_masked(as_sent(intent.request)),
    )


def has_mask(value: Any) -> bool:
    """Whether anything in a JSON value has been masked."""
    return MASK.encode() in msgspec.json.encode(value)


def _with_every_text_masked(value: Any) -> Any:
    """Names play no part here, unlike in arguments: where a link called `secret` leads must stay visible."""
    if isinstance(value, dict):
        return {_mask_repeated(name): _with_every_text_masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_with_every_text_masked, value)]
    return mask_text(value) if isinstance(value, str) else value


def masked_for_replay(body: dict[str, Any]) -> dict[str, Any]:
    """A request's body, masked as its card would be."""
    masked = {name: (mask if name == "arguments" else _with_every_text_masked)(value) for name, value in body.items()}
    return body if masked == body else with_plain_masks(masked)


def with_plain_masks(masked: dict[str, Any]) -> dict[str, Any]:
    encoded = msgspec.json.encode(masked).replace(MASK.encode(), PLAIN_MASK.encode())
    return msgspec.json.decode(encoded, type=dict[str, Any])


def masked_concerns(intent: Intent, concerns: Concerns) -> Concerns:
    """This runs on the writer's thread, as it needs the verdict. The text that it masks is short."""
    return msgspec.structs.replace(
        concerns,
        new_recipients=[*map(intent.stored_form, concerns.new_recipients)],
        new_destinations=[*map(intent.stored_form, concerns.new_destinations)],
        new_sources=[*map(intent.stored_form, concerns.new_sources)],
        unplaced_tool=concerns.unplaced_tool and intent.stored_form(concerns.unplaced_tool),
        why=[_masked_why(why) for why in concerns.why if why.reason in concerns.sources],
    )


def masked_scope(keyring: Keyring, intent: Intent, concerns: Concerns) -> Scope | None:
    """This runs on the writer's thread, as it needs the verdict. A scope is short."""
    if (scope := scope_of(intent, concerns)) is None:
        return None

    def stored(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(stored, value)]
        return value and (intent.secrets.get(value) or stored_identifier(keyring, value, None))

    return Scope(*map(stored, msgspec.structs.astuple(scope)))


def masked_denial(denial: Deny) -> Deny:
    """A block names the place that the agent asked for. Its text is short, so the writer's thread may mask it."""
    if denial.code != "blocked" or not denial.detail:
        return denial
    return msgspec.structs.replace(denial, detail=shorten(mask_text(denial.detail[:LONGEST_MARK]), _WHY_LENGTH))


def _masked_why(why: Why) -> Why:
    marked = why.marked
    if marked and len(marked) >= LONGEST_MARK:
        # The word at which it was cut may be half of a secret, which no pattern would recognise.
        marked = marked.rpartition(" ")[0]
    text = shorten(mask_text(why.text[:LONGEST_MARK]), _WHY_LENGTH)
    return Why(why.reason, text, mask_text(marked) if marked else None)
