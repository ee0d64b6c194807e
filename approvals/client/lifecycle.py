"""Opening a run, going on in its successor, and finishing it."""

import math
from time import monotonic

from approvals.client.api import Api, Request, log, route
from approvals.client.asking import stopped
from approvals.client.errors import ApprovalsError
from approvals.client.fields import Json, stated
from approvals.client.state import RunState, is_run


async def open_run(api: Api, body: Json) -> RunState:
    if api.settings.token_run_id:
        return await attach(api, None)
    return RunState(await api.call(Request("POST", "/v1/runs", body, is_run)), body)


async def attach(api: Api, run_id: str | None) -> RunState:
    run_id = run_id or api.settings.token_run_id
    if not run_id:
        raise ApprovalsError("Attaching needs a run's id, or a run token (apr_...) as the token.")
    return RunState(await fetch(api, run_id), None)


async def fetch(api: Api, run_id: str) -> Json:
    return await api.call(Request("GET", route("runs", run_id), expect=is_run))


async def wait_for_grant(api: Api, state: RunState, timeout: float | None) -> None:
    if api.settings.token_run_id:
        raise ApprovalsError(
            "A run token is good for one run. Whoever opened it picks up the grant, with the agent key."
        )
    wait_until = math.inf if timeout is None else monotonic() + timeout
    # The limits that the first run was opened with must not lower what a person has granted.
    body = {**(state.opened_with or {}), "limits": None}
    body |= {"profile": state.document["profile"], "task_id": state.document["task_id"]}
    if state.document["status"] == "stopped":
        log.warning("Run %s has stopped. Waiting for a person to grant a fresh one.", state.document["id"])
    while True:
        asked_at = monotonic()
        request = Request("POST", "/v1/runs", stated(body), is_run)
        run = await api.call(request, patience=api.settings.persist_for, wait_until=wait_until)
        state.move_to(run)
        if run["status"] == "running":
            return
        if monotonic() >= wait_until:
            raise await stopped(api, run, f"The run has stopped ({run['stop_reason']}), and no grant has come yet.")
        await api.pace(asked_at, wait_until)


async def finish(api: Api, state: RunState, body: Json, patience: float | None = None) -> None:
    request = Request("POST", route("runs", state.document["id"], "finish"), body, is_run)
    state.update(await api.call(request, patience=patience))


async def leave(api: Api, state: RunState, error: BaseException | None) -> None:
    """Ends the run's block. A failure to say so is only logged: the work is over, and the deadline ends the run."""
    if state.opened_with is None or state.document["status"] == "stopped":
        return
    if error is None or (isinstance(error, SystemExit) and not error.code):
        ending = finish(api, state, {"reason": "completed"})
    elif "task_id" in state.opened_with:
        return  # The job's next attempt meets the same live budget.
    else:
        reason = "unhandled_error" if isinstance(error, Exception | SystemExit) else "cancelled"
        # Only the type: an error's text may hold secrets.
        ending = finish(api, state, {"reason": reason, "note": f"Ended by {type(error).__name__}."}, patience=0)
    await api.clean_up(ending, f"finish {state.document['id']}")
