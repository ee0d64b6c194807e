"""A denial of a repeat shows that a job which seemed to have resumed is replaying after all."""

from approvals.enforcer.history import Writes
from approvals.enforcer.intent import is_random_call_id
from approvals.service.context import Tx
from approvals.service.runs.state import run_state
from approvals.store.tables.runs import Action, HistorySummary, Run


def count_denied_repeat(tx: Tx, run: Run, denied: Action) -> None:
    """Counts the denied write as replayed, so that its tool's other replays are skipped without cards."""
    state = run_state(tx, run)
    is_named = denied.operation and not is_random_call_id(denied.operation)
    if is_named or not state.scope.has_resumed(denied.name):
        return
    for summary_id in denied.write_summary_ids:
        row = tx.get_for_update(HistorySummary, summary_id)
        if row and isinstance(row.summary, Writes) and row.summary.awaits_replay(state):
            row.summary.replay(state)
            state.scope.note_write(denied.name, is_replay=True)
