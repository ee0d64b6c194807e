"""An `Idempotency-Key` names a request: a repeat has no second effect, and gets the state as it is now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from approvals.errors import Conflict
from approvals.keyring import Keyring
from approvals.service.callers import Caller, Person
from approvals.service.context import Tx
from approvals.store import ids
from approvals.store.tables.runs import Receipt, Run


@dataclass(frozen=True, slots=True)
class RequestName:
    receipt_id: str
    body_digest: str
    run_id: str | None


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T", bound=_HasId)


def name_request(
    keyring: Keyring, caller: Caller, verb: str, target_id: str | None, key: str, body: object
) -> RequestName:
    """A key is private to its caller, verb and target."""
    owner = caller.user_id if isinstance(caller, Person) else caller.key_id
    run_id = target_id and ids.run_id_of(target_id)
    receipt_id = f"{ids.stem(run_id or owner)}/{keyring.digest(owner, verb, target_id, key)}"
    return RequestName(receipt_id, keyring.digest(body), run_id)


def earlier_receipt(tx: Tx, name: RequestName | None) -> Receipt | None:
    receipt = tx.get(Receipt, name.receipt_id) if name else None
    if name and receipt and receipt.body_digest != name.body_digest:
        raise Conflict("idempotency_conflict", "This Idempotency-Key was already used with another body.")
    return receipt


def keep_receipt(tx: Tx, name: RequestName | None, target_id: str, *, allowed: bool = False) -> None:
    if name:
        receipt = tx.get(Receipt, name.receipt_id) or tx.add(
            Receipt, id=name.receipt_id, body_digest=name.body_digest, target_id=target_id
        )
        receipt.target_id, receipt.allowed = target_id, allowed


def once(tx: Tx, name: RequestName | None, do: Callable[[], T], show: Callable[[str], T]) -> T:
    """Does the work, unless this request already has: then shows what it made."""
    if name and name.run_id:
        # With the run's lock in hand, a repeat that races the original finds its receipt.
        tx.get(Run, name.run_id)
    if receipt := earlier_receipt(tx, name):
        return show(receipt.target_id)
    result = do()
    keep_receipt(tx, name, result.id)
    return result
