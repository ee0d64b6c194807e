"""Keeping a profile's requests for replay: masked, then encrypted, both before they reach the writer's thread."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from approvals.enforcer.digests import stated_fields
from approvals.enforcer.explain import explain
from approvals.enforcer.intent import Intent
from approvals.enforcer.policy.model import Policy, Profile
from approvals.enforcer.requests import ActionRequest, Settlement
from approvals.keyring import Keyring
from approvals.service.context import Tx
from approvals.service.masking import masked_for_replay
from approvals.store import ids
from approvals.store.tables.replays import KeptRequest
from approvals.store.tables.runs import Run
from approvals.values.durations import DAY_MS
from approvals.values.money import format_usd

MAX_KEPT_BYTES = 256 * 1024

_MONEY = ("max_cost_usd", "cost_usd", "payout_usd")


class Kept(Struct, omit_defaults=True):
    """`fields` is the body of a request or a settlement. The rest is what masking would otherwise lose."""

    fields: dict[str, Any]
    # The ids of the summaries by which the original was known.
    known_by: list[str | None] = field(default_factory=list)
    waits: bool = False
    is_masked: bool = False
    # For each masked name, place or recipient: the form under which approvals of the original are stored.
    secrets: dict[str, str] = field(default_factory=dict)


class Sealed(NamedTuple):
    at_ms: int
    data: bytes


def masked_request(
    policy: Policy, profile: Profile, intent: Intent, known_by: list[str | None], now_ms: int, *, waits: bool
) -> Kept | None:
    """None if it is too large, or if the policy would not take it for the same action once it is masked."""
    fields = _body(intent.request)
    fields.pop("justification", None)
    fields.pop("justification_follows", None)
    if len(msgspec.json.encode(fields)) > MAX_KEPT_BYTES:
        return None
    masked = masked_for_replay(fields)
    if masked == fields:
        return Kept(fields, known_by, waits)
    try:
        request = ActionRequest.model_validate(masked)
    except ValueError:
        return None
    one, other = (explain(policy, profile, each, [], now_ms) for each in (intent.request, request))
    gists = [
        ([(cause.code, cause.source) for cause in each.causes], list(each.intent.rules), len(_named(each.intent)))
        for each in (one, other)
    ]
    if gists[0] != gists[1]:
        return None
    pairs = zip(_named(intent), _named(other.intent), strict=True)
    secrets = {after: intent.secrets[before] for before, after in pairs if before in intent.secrets}
    return Kept(masked, known_by, waits, is_masked=True, secrets=secrets)


def _named(intent: Intent) -> list[str]:
    return [intent.request.name, *intent.recipients, *(place.place for place in intent.places_reached)]


def kept_settlement(keyring: Keyring, settlement: Settlement) -> Kept:
    """The result's digest is hashed again, since a replay only needs to tell one result from another."""
    fields = masked_for_replay(_body(settlement))
    if settlement.result_digest:
        fields["result_digest"] = keyring.digest(settlement.result_digest)
    if settlement.retry_after:
        fields["retry_after"] = f"{settlement.retry_after}ms"
    return Kept(fields)


def _body(model: ActionRequest | Settlement) -> dict[str, Any]:
    fields = stated_fields(model)
    return fields | {name: format_usd(fields[name]) for name in _MONEY if isinstance(fields.get(name), int)}


def _purpose(kept_ms: int) -> str:
    return f"kept requests {kept_ms // DAY_MS}"


def seal_kept(keyring: Keyring, run_id: str, kept: Kept, now_ms: int) -> Sealed:
    return Sealed(now_ms, keyring.seal(_purpose(now_ms), msgspec.json.encode(kept), run_id.encode()))


_decode = msgspec.json.Decoder(Kept).decode


def open_kept(keyring: Keyring, row: KeptRequest) -> Kept | None:
    """None if the row has been altered, or cannot be decrypted."""
    plain = keyring.unseal(_purpose(row.kept_ms), row.sealed, ids.run_id_of(row.id).encode(), row.kept_ms)
    return _decode(plain) if plain else None


def kept_id(action_id: str, step: str | int) -> str:
    """`step` is the status that the request gave the action, or the number of a settlement's event."""
    return f"{action_id}/{step}"


def keep(tx: Tx, run: Run, action_id: str, step: str | int, sealed: Sealed) -> None:
    row_id = kept_id(action_id, step)
    # A waiting action is asked for again and again.
    if step != "pending" or tx.get(KeptRequest, row_id) is None:
        tx.add(KeptRequest, id=row_id, profile=run.profile, kept_ms=sealed.at_ms, sealed=sealed.data)
