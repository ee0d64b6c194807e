"""Giving a stopped run's task a fresh run with a new budget."""

from collections.abc import Mapping

import msgspec

from approvals.enforcer.codes import StopReason
from approvals.enforcer.history import RunScope
from approvals.enforcer.ledger import Limits
from approvals.enforcer.policy.model import LimitsInput
from approvals.errors import Conflict, Refusal
from approvals.service.context import Db, Tx
from approvals.service.events import record, recording_refusal
from approvals.service.grants.recommend import recommend
from approvals.service.inputs import Grant, invalid, parse_form
from approvals.service.notifications.announce import announce
from approvals.service.permissions.access import as_user, callers_run
from approvals.service.permissions.approvers import amount_refusal, approver_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import current_run
from approvals.service.runs.state import grant_conflict
from approvals.service.runs.task_ids import task_row_id
from approvals.service.runs.tree import root_of
from approvals.service.views.runs import LimitsView, RunView, limits_view, run_view
from approvals.store import ids
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Run, Task
from approvals.values.durations import DAY_MS
from approvals.values.fields import safe_name
from approvals.values.money import format_usd

GRANT_LAPSES_AFTER_MS = DAY_MS


def parse_grant_form(typed: Mapping[str, object]) -> Grant:
    """The form offers a time such as `30m`, so whoever types `30` over it hardly means seconds."""
    if str(typed.get("max_time")).strip()[-1:].isdigit():
        raise invalid({"max_time": "needs a unit, such as 30m or 2h"})
    limits = parse_form(LimitsInput, {name: typed.get(name) for name in LimitsInput.model_fields})
    return parse_form(Grant, {"limits": limits, "reason": typed.get("reason")})


# After one of these, whoever grants a fresh run may well mean the agent to ask again.
_STARTS_AFRESH: tuple[StopReason, ...] = ("completed", "cancelled", "needs_help", "unhandled_error", "denial_limit")


def grant_run(tx: Tx, caller: Caller, run_id: str, grant: Grant) -> RunView:
    """Returns the successor. Its clock starts when an agent picks it up by opening the same task again."""
    with recording_refusal(tx, caller, "grant", run_id):
        user = as_user(tx, caller)
        run = root_of(tx, current_run(tx, caller, run_id))
        if refusal := grant_refusal(tx, caller, run_id):
            raise refusal
        recommended, _ = recommend(tx, run)
        limits = msgspec.structs.replace(recommended, **(grant.limits.stated if grant.limits else {}))
        if refusal := amount_refusal(tx, user, run.profile, max(limits.max_cost_usd, limits.max_payout_usd)):
            raise refusal
    if empty := [f"limits.{name}" for name in _needed(run, recommended) if getattr(limits, name) == 0]:
        raise invalid(dict.fromkeys(empty, "must be more than zero"))

    successor = add_successor(tx, run, limits, user.email, grant.reason or None)
    task = tx.require_for_update(Task, task_row_id(tx.context, run.key_id, run.task_id))
    task.latest_run_id = successor.id
    record(tx, run, "run.succeeded_by", successor=successor.id, by=user.email)
    record(
        tx,
        successor,
        "run.granted",
        parent=run.id,
        by=user.email,
        reason=successor.grant_reason,
        limits=limits_view(limits),
    )
    announce(tx, successor, "run.granted")
    tx.wake(task.id)
    return run_view(tx, successor)


def add_successor(tx: Tx, run: Run, limits: Limits, by: str, reason: str | None) -> Run:
    scope = run.scope
    successor = tx.add(
        Run,
        id=ids.numbered_run_id(run.id, run.last_number + 1),
        key_id=run.key_id,
        task_id=run.task_id,
        profile=run.profile,
        status="granted",
        created_ms=tx.now_ms,
        deadline_ms=tx.now_ms + GRANT_LAPSES_AFTER_MS,
        limits=limits,
        scope=RunScope(
            task_recipients=scope.task_recipients,
            approved_recipients=scope.approved_recipients,
            input_digest=scope.input_digest,
            denied_in=_denials_to_inherit(run),
        ),
        shadow=tx.context.policy.profiles[run.profile].shadow,
        digest_version=run.digest_version,
        purpose=run.purpose,
        process=run.process,
        parent_id=run.id,
        granted_by=by,
        **run.inherited(),
        edits=run.edits,
        grant_reason=reason,
    )
    run.successor_id, run.needs_grant = successor.id, False
    return successor


def _denials_to_inherit(stopped: Run) -> list[str]:
    """The runs whose denials stand in the successor of this one, the latest first."""
    if stopped.stop_reason in _STARTS_AFRESH:
        return []
    return [stopped.id] * bool(stopped.ledger.denials) + stopped.scope.denied_in


def _needed(run: Run, recommended: Limits) -> list[str]:
    """The limits at which a zero would stop the fresh run at once. A run may be meant to write nothing."""
    counts = ["max_model_calls", "max_tool_calls", "max_tokens"]
    if run.stop_reason == "side_effect_limit":
        counts.append("max_side_effects")
    return ["max_time", "max_actions", *(name for name in counts if getattr(recommended, name) != 0)]


def most_grantable(db: Db, caller: Caller, run_id: str) -> LimitsView:
    """The caller's ceiling, for each recommended amount of money that is more than they may give."""
    user, run = as_user(db, caller), root_of(db, callers_run(db, caller, run_id))
    profile, (recommended, _) = db.context.policy.profiles.get(run.profile), recommend(db, run)
    amounts = {"max_cost_usd": recommended.max_cost_usd, "max_payout_usd": recommended.max_payout_usd}
    too_much = [name for name, amount in amounts.items() if amount_refusal(db, user, run.profile, amount)]
    return dict.fromkeys(too_much, format_usd(profile.grant_ceiling if profile else 0))


def grant_refusal(db: Db, caller: Caller, run_id: str) -> Refusal | None:
    """Why the caller could not grant this run now, for a door that wants to say so before they try."""
    user, run = as_user(db, caller), root_of(db, callers_run(db, caller, run_id))
    if refusal := approver_refusal(db, user, run.profile, run.owner) or grant_conflict(db, run):
        return refusal
    if obstacle := _obstacle(db, run):
        return Conflict("cannot_resume", f"No agent could pick up a fresh run: {obstacle}")
    if run.last_number + 1 >= ids.MAX_RUNS_PER_TASK:
        return Conflict("cannot_resume", f"A task can have {ids.MAX_RUNS_PER_TASK:,} runs. Go on under a new task_id.")
    return None


def _obstacle(db: Db, run: Run) -> str | None:
    key = db.get(AgentKey, run.key_id)
    if key is None or key.revoked_ms is not None:
        return "its key has been revoked."
    if run.profile not in key.profiles:
        return f"the key {safe_name(key.name)} may no longer open the profile {run.profile}."
    if key.halted:
        return f"the key {safe_name(key.name)} is halted. An admin can resume it."
    return None if run.profile in db.context.policy.profiles else f"the profile {run.profile} has left the policy."
