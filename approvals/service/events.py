"""Writing to the audit log, in the transaction of the change that it records."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from approvals.audit.chain import label, link
from approvals.audit.sealing import seal
from approvals.errors import Forbidden
from approvals.service.context import Tx
from approvals.service.permissions.callers import Caller, Person
from approvals.store.tables.audit import Chain, Event
from approvals.store.tables.runs import Run

ADMIN_CHAIN = "admin"


def record(tx: Tx, head: Run | Chain, kind: str, /, **details: Any) -> None:
    """`head` must be locked. Details are identifiers, classes, figures and digests: never an agent's arguments."""
    if tx.context.is_replay:
        return
    details = {name: value for name, value in details.items() if value is not None}
    details["policy"] = tx.context.policy_file.followed_version
    event_label = label(head.id, head.event_count + 1, tx.now_ms, kind)
    sealed = seal(tx.context.keyring, tx.now_ms, event_label, details)
    head.event_count += 1
    head.last_event_ms = tx.now_ms
    head.last_event_hash = link(head.last_event_hash, event_label, sealed)
    tx.add(
        Event,
        chain=head.id,
        number=head.event_count,
        at_ms=tx.now_ms,
        kind=kind,
        sealed_details=sealed,
        hash=head.last_event_hash,
    )


def record_admin(tx: Tx, kind: str, /, **details: Any) -> None:
    """For what belongs to no run."""
    record(tx, tx.get_for_update(Chain, ADMIN_CHAIN) or tx.add(Chain, id=ADMIN_CHAIN), kind, **details)


@contextmanager
def recording_refusal(tx: Tx, caller: Caller, attempt: str, target_id: str) -> Iterator[None]:
    """Leaves an event when the caller turns out not to be permitted."""
    try:
        yield
    except Forbidden as refusal:
        by, via = (caller.user_id, caller.via) if isinstance(caller, Person) else (caller.key_id, "api")
        record_refusal(tx, refusal, attempt=attempt, target=target_id[:64], by=by, via=via)
        raise


def record_refusal(tx: Tx, refusal: Forbidden, **details: str | None) -> None:
    with tx.kept_if_refused():
        record_admin(tx, "access.refused", **details, code=refusal.code)
