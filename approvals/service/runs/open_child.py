"""Opening a run within another, for a sub-agent."""

from msgspec.structs import replace

from approvals.enforcer.codes import stop_message
from approvals.enforcer.history import RunScope
from approvals.enforcer.ledger import Limits
from approvals.errors import Conflict
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.inputs import Opening, invalid
from approvals.service.permissions.callers import Agent
from approvals.service.runs.deadline import current_run, enforce_deadline, offer_grant_if_still_asking
from approvals.service.runs.limits import lowered_limits
from approvals.service.runs.state import refuse_if_not_started
from approvals.service.runs.tree import root_of
from approvals.service.views.runs import limits_view
from approvals.store import ids
from approvals.store.tables.runs import Run

MAX_DEPTH = 8
# Children take their numbers from those of the task's runs, and must leave some for grants.
MAX_CHILDREN = ids.MAX_RUNS_PER_TASK - 96

_INHERITED = ("task_id", "input_digest", "recipients", "tags")


def open_child(tx: Tx, agent: Agent, parent_id: str, opening: Opening) -> Run:
    parent = current_run(tx, agent, parent_id)
    root = root_of(tx, parent)
    if inherited := [name for name in _INHERITED if getattr(opening, name)]:
        raise invalid(dict.fromkeys(inherited, "cannot be given for a child run, which has its parent's"))
    if opening.profile not in (None, parent.profile):
        raise invalid({"profile": f"must be its parent's, {parent.profile}, or be left out"})
    refuse_if_not_started(parent)
    if parent.stop_reason:
        with tx.kept_if_refused():
            offer_grant_if_still_asking(tx, tx.require_for_update(Run, root.id), None)
        raise Conflict("run_stopped", stop_message(parent.stop_reason))
    return _left_by_a_restart(tx, root, parent, opening.process) or create_child(tx, root, parent, opening)


def _left_by_a_restart(tx: Tx, root: Run, parent: Run, process: str | None) -> Run | None:
    """A restarted agent meets its live children again, each with its budget and its cards."""
    for child_id in (parent.live_children or [])[:] if root.scope.openings else ():
        child = enforce_deadline(tx, tx.require_for_update(Run, child_id))
        if child.status == "running" and child.process == process and child.scope.openings != root.scope.openings:
            child.scope.openings = root.scope.openings
            record(tx, child, "run.reopened")
            return child
    return None


def create_child(tx: Tx, root: Run, parent: Run, opening: Opening) -> Run:
    above, number = [*(parent.above or ()), parent.id], root.last_number + 1
    if len(above) > MAX_DEPTH:
        raise Conflict("too_deep", f"A run can be within at most {MAX_DEPTH} others.")
    if number > MAX_CHILDREN:
        raise Conflict("too_many_children", f"A task can have {MAX_CHILDREN:,} runs in all. Go on under a new task_id.")
    stated = opening.limits.stated if opening.limits else {}
    time_left = parent.deadline_ms - tx.now_ms
    # It cannot know how much of its parent's time is left, so asking for more is no fault.
    max_time = min(stated.pop("max_time", time_left), time_left)
    asked = lowered_limits(parent.limits, stated | {"max_time": max_time}, "its parent's")
    limits = _within_policy(tx, parent.profile, opening.process, asked)
    root.runs_below += 1
    child = tx.add(
        Run,
        id=ids.numbered_run_id(root.id, number),
        key_id=parent.key_id,
        task_id=parent.task_id,
        profile=parent.profile,
        status="running",
        created_ms=tx.now_ms,
        started_ms=tx.now_ms,
        deadline_ms=tx.now_ms + limits.max_time,
        limits=limits,
        scope=RunScope(openings=root.scope.openings),
        digest_version=parent.digest_version,
        above=above,
        purpose=opening.purpose or parent.purpose,
        process=opening.process,
        **parent.inherited(),
    )
    parent.live_children = [*(parent.live_children or ()), child.id]
    record(tx, child, "run.opened", key=child.key_id, profile=child.profile, limits=limits_view(limits), above=above)
    tx.wake(parent.id)
    return enforce_deadline(tx, child)


def _within_policy(tx: Tx, profile_name: str, process: str | None, limits: Limits) -> Limits:
    """Lowered to what the profile gives a sub-agent of that name."""
    profile = tx.context.policy.profiles.get(profile_name)
    named = profile.sub_agents.get((process or "").lower()) if profile else None
    for name, most in named.stated.items() if named else ():
        if (limit := getattr(limits, name)) is None or most < limit:
            limits = replace(limits, **{name: most})
    return limits
