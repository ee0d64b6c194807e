"""The words by which a settlement's `remote_state` says that a job elsewhere is over."""

SUCCESS_STATES = {"succeeded", "success", "done", "complete", "completed", "finished", "ready", "ok"}
FAILURE_STATES = {"failed", "failure", "error", "errored", "cancelled", "canceled", "aborted", "expired", "rejected"}
FINAL_STATES = SUCCESS_STATES | FAILURE_STATES
