"""An agent may go on calling a stopped run for ever. It is always answered, but only so much of that is stored."""

from approvals.store.tables.runs import Run

MAX_LATE_REQUESTS = 100


def late_requests_are_full(run: Run) -> bool:
    return (run.late_requests or 0) >= MAX_LATE_REQUESTS


def take_late_request_slot(run: Run) -> bool:
    """Whether a request that changes nothing may leave a record. If it may, and the run has stopped, it is counted."""
    if late_requests_are_full(run):
        return False
    if run.status == "stopped":
        run.late_requests = (run.late_requests or 0) + 1
    return True
