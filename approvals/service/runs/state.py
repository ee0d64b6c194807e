"""A stored run, as the enforcer sees it."""

from approvals.enforcer.history import RunState
from approvals.errors import Conflict
from approvals.service.context import Db
from approvals.service.runs.tree import with_runs_above
from approvals.service.views.runs import elapsed_ms, own_limits
from approvals.store.tables.runs import Run


def run_state(db: Db, run: Run) -> RunState:
    """The enforcer's view of a run. It shares the run's ledger, and the scope of the topmost run."""
    if not run.above:
        return RunState(run.id, run.limits, run.ledger, run.scope, run.deadline_ms)
    levels = with_runs_above(db, run)
    scope = levels[0].scope
    *above, own = (RunState(one.id, limits, one.ledger, scope, one.deadline_ms) for one, limits in own_limits(levels))
    own.above = tuple(above)
    return own


def note_degradation(run: Run, now_ms: int) -> None:
    run.ledger.degraded = run.ledger.degraded or run.ledger.mode(run.limits, elapsed_ms(run, now_ms)) != "normal"


def refuse_if_not_started(run: Run) -> None:
    if run.status == "granted":
        raise Conflict("run_not_started", "This run has been granted but not picked up. Open its task to start it.")


def grant_conflict(db: Db, run: Run) -> Conflict | None:
    """Why a fresh run can now be neither granted nor declined."""
    if run.status != "stopped":
        return Conflict("run_live", "This run has not stopped. A fresh run is granted or declined only after it has.")
    if run.successor_id:
        granter = db.require(Run, run.successor_id).granted_by
        return Conflict("already_granted", f"{granter} has already granted this task a fresh run.")
    return None
