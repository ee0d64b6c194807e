"""Opening, renewing and stopping recorded runs again, with the limits that the policy on trial gives them."""

from msgspec.structs import asdict

from approvals.enforcer.ledger import Limits
from approvals.enforcer.policy.model import LimitsInput, Profile
from approvals.service.context import Db, Tx
from approvals.service.grants.grant import add_successor
from approvals.service.inputs import Opening
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.runs.open_child import create_child
from approvals.service.runs.open_run import create_run
from approvals.service.runs.stop import stop_run
from approvals.service.runs.tree import root_of
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Run


def open_first_run(db: Db, tx: Tx, recorded: Run, old: Profile, input_digest: str | None) -> None:
    """Raises the `Refusal` that its agent would have had."""
    profiles = tx.context.policy.profiles
    key = tx.get(AgentKey, recorded.key_id) or tx.add(
        AgentKey,
        id=recorded.key_id,
        name=db.require(AgentKey, recorded.key_id).name,
        token_hash=recorded.key_id,
        profiles=list(profiles),
        created_ms=0,
    )
    opening = Opening.model_construct(
        profile=recorded.profile,
        task_id=recorded.task_id,
        recipients=recorded.scope.task_recipients,
        tags=recorded.tags,
        limits=_asked_for(recorded.limits, asdict(old.limits), profiles.get(recorded.profile, old).limits),
    )
    run = create_run(tx, key, opening, recorded.id)
    run.owner, run.scope.input_digest = recorded.owner, input_digest


def open_child_run(tx: Tx, recorded: Run, recorded_parent: Run, old: Profile) -> None:
    parent = enforce_deadline(tx, tx.require_for_update(Run, recorded_parent.id))
    given = asdict(recorded_parent.limits) | {"max_time": recorded_parent.deadline_ms - recorded.created_ms}
    if named := old.sub_agents.get((recorded.process or "").lower()):
        given |= {name: most for name, most in named.stated.items() if given[name] is None or most < given[name]}
    opening = Opening.model_construct(
        process=recorded.process, limits=_asked_for(recorded.limits, given, parent.limits)
    )
    child = create_child(tx, root_of(tx, parent), parent, opening)
    if parent.stop_reason:
        stop_run(tx, child, parent.stop_reason)


def _asked_for(recorded: Limits, given: dict[str, int | None], most: Limits) -> LimitsInput | None:
    """A limit other than the one that it would have been given is one that its agent lowered."""
    lowered = {name: limit for name, limit in asdict(recorded).items() if limit != given[name] and limit is not None}
    lowered = {
        name: limit for name, limit in lowered.items() if getattr(most, name) is None or limit < getattr(most, name)
    }
    return LimitsInput.model_construct(**lowered) if lowered else None


def grant_run_again(tx: Tx, recorded: Run, recorded_parent: Run) -> None:
    """The granted limits were a person's choice, so they stand."""
    parent = enforce_deadline(tx, tx.require_for_update(Run, recorded_parent.id))
    stop_run(tx, parent, recorded_parent.stop_reason or "needs_help")
    add_successor(tx, parent, recorded.limits, "", None)
