"""An `Idempotency-Key` names a request: a repeat has no second effect, and gets the state as it is now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from approvals.errors import Conflict
from approvals.keyring import Keyring
from approvals.service.context import Tx
from approvals.service.late_requests import take_late_request_slot
from approvals.service.permissions.callers import Caller, Person
from approvals.store import ids
from approvals.store.tables.runs import IdempotencyRecord, Run


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    record_id: str
    body_digest: str
    run_id: str | None


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T", bound=_HasId)


def idempotency_key(
    keyring: Keyring, caller: Caller, verb: str, target_id: str | None, key: str, body: object
) -> IdempotencyKey:
    """A key is private to its caller, verb and target."""
    owner = caller.user_id if isinstance(caller, Person) else caller.key_id
    run_id = target_id and ids.run_id_of(target_id)
    record_id = f"{ids.stem(run_id or owner)}/{keyring.digest(owner, verb, target_id, key)}"
    return IdempotencyKey(record_id, keyring.digest(body), run_id)


def earlier_record(tx: Tx, key: IdempotencyKey | None) -> IdempotencyRecord | None:
    known = tx.get_for_update(IdempotencyRecord, key.record_id) if key else None
    if key and known and known.body_digest != key.body_digest:
        raise Conflict("idempotency_conflict", "This Idempotency-Key was already used with another body.")
    return known


def keep_record(tx: Tx, key: IdempotencyKey | None, target_id: str, *, allowed: bool = False) -> None:
    if key:
        known = tx.get_for_update(IdempotencyRecord, key.record_id) or tx.add(
            IdempotencyRecord, id=key.record_id, body_digest=key.body_digest, target_id=target_id
        )
        known.target_id, known.allowed, known.held_ms = target_id, allowed, None


def record_held_answer(tx: Tx, key: IdempotencyKey | None, action_id: str) -> None:
    """Notes when the request was told `held`. It keeps any action that it already had."""
    if key:
        known = tx.get_for_update(IdempotencyRecord, key.record_id)
        keep_record(tx, key, known.target_id if known else action_id)
        tx.require_for_update(IdempotencyRecord, key.record_id).held_ms = tx.now_ms


def once(tx: Tx, key: IdempotencyKey | None, do: Callable[[], T], show: Callable[[str], T]) -> T:
    """Does the work, unless this request already has: then shows what it made."""
    # With the run's lock in hand, a repeat that races the original finds its record.
    run = tx.get_for_update(Run, key.run_id) if key and key.run_id else None
    if known := earlier_record(tx, key):
        return show(known.target_id)
    events_before = run and run.event_count
    result = do()
    if (
        run is None
        or run.event_count != events_before
        or ids.run_id_of(result.id) != run.id
        or take_late_request_slot(run)
    ):
        keep_record(tx, key, result.id)
    return result
