"""Opening a run, going on in its successor, and finishing it."""

import os
from contextlib import suppress
from time import monotonic

from approvals.client.api import Api, Request, log, route
from approvals.client.asking import ask, fetch, stopped
from approvals.client.errors import ApprovalsError, Pending, RunStopped
from approvals.client.fields import Json, stated
from approvals.client.limits import refuse_lower_limits, warn_of_lower_limits
from approvals.client.settings import moment_after
from approvals.client.state import RunState, is_run


async def open_run(api: Api, body: Json) -> RunState:
    if api.settings.token_run_id:
        state = await attach(api, None)
        refuse_lower_limits(body.get("limits", {}), state.document)
    else:
        state = RunState(await api.call(Request("POST", "/v1/runs", body, is_run)), body)
        warn_of_lower_limits(body.get("limits", {}), state.document)
    return state


async def attach(api: Api, run_id: str | None) -> RunState:
    run_id = run_id or api.settings.token_run_id
    if not run_id:
        raise ApprovalsError("Attaching needs a run's id, or a run token (apr_...) as the token.")
    return RunState(await fetch(api, run_id), None)


async def wait_for_grant(api: Api, state: RunState, timeout: float | None) -> None:
    """Approvers are offered only some grants. Any other is waited for only if the caller says for how long."""
    if state.document.get("within"):
        raise ApprovalsError("A grant renews the whole task. Wait for it on the topmost run, and open the child again.")
    if api.settings.token_run_id:
        raise ApprovalsError(
            "A run token is good for one run. Whoever opened it picks up the grant, with the agent key."
        )
    wait_until = moment_after("timeout", timeout)
    # The limits that the first run was opened with must not lower what a person has granted.
    body = {**(state.opened_with or {}), "limits": None}
    body |= {"profile": state.document["profile"], "task_id": state.document["task_id"]}

    async def reopen(until: float) -> Json:
        request = Request("POST", "/v1/runs", stated(body), is_run)
        state.move_to(await api.call(request, patience=api.settings.persist_for, wait_until=until))
        return state.document

    run = await reopen(0)
    if run["stop_reason"] == "time_limit" and not run["needs_grant"]:
        # Approvers are offered the grant only for a run that still wanted to go on, which asking shows.
        with suppress(RunStopped):
            await ask(api, state, {"name": "wait_for_grant", "effect": "read"}, wait=0)
        run = await reopen(0)
    ends_with_offer, asked_at = timeout is None or run["needs_grant"], 0.0
    while run["status"] != "running":
        has_stopped = f"The run has stopped ({run['stop_reason']})"
        if run.get("declined_by") or (ends_with_offer and not run["needs_grant"]):
            raise await stopped(api, run, f"{has_stopped}, and no grant is on offer.")
        if monotonic() >= wait_until:
            raise await stopped(api, run, f"{has_stopped}, and no grant has come yet.")
        if not asked_at:
            log.warning("Run %s has stopped. Waiting for a person to grant a fresh one.", run["id"])
        await api.pace(asked_at, wait_until)
        asked_at = monotonic()
        run = await reopen(wait_until)


async def finish(api: Api, state: RunState, body: Json, patience: float | None = None) -> None:
    request = Request("POST", route("runs", state.document["id"], "finish"), body, is_run)
    state.update(await api.call(request, patience=patience))
    if state.document.get("stop_reason") == "completed" and (undone := state.document.get("left_undone")):
        words = "Task %s completed without doing %d write(s) that an earlier run was still asking for. See its handoff."
        log.warning(words, state.document["task_id"], len(undone))


async def leave(api: Api, state: RunState, error: BaseException | None) -> None:
    """Ends the run's block. A failure to say so is only logged: the work is over, and the deadline ends the run."""
    # A forked child leaves its copy of the block as it exits, while the parent is still at work.
    if state.opened_with is None or os.getpid() != state.opener_pid or state.document["status"] == "stopped":
        return
    went_well = error is None or (isinstance(error, SystemExit) and not error.code)
    if state.parent and (went_well or isinstance(error, Pending)):
        ending = _complete_child(api, state, state.parent)
    elif state.parked:
        return  # Its card may have been answered already, so the service cannot tell that there is more to do.
    elif went_well:
        ending = _complete(api, state, is_named="task_id" in state.opened_with)
    elif "task_id" in state.opened_with:
        return  # The job's next attempt meets the same live budget.
    else:
        reason = "unhandled_error" if isinstance(error, Exception | SystemExit) else "cancelled"
        if isinstance(error, Pending):
            error.add_note("The run has now ended, which cancels the card. To come back to a card, give a task_id.")
        # Only the type: an error's text may hold secrets.
        ending = finish(api, state, {"reason": reason, "note": f"Ended by {type(error).__name__}."}, patience=0)
    await api.clean_up(ending, f"finish {state.document['id']}")


async def _complete(api: Api, state: RunState, *, is_named: bool) -> None:
    """A named task can be opened again to claim an answer. Only the service knows of other processes' cards."""
    await finish(api, state, {"reason": "completed", "unless_waiting": is_named})
    if state.document["status"] != "stopped":
        log.warning("Task %s stays open for a card. Run it again to claim the answer.", state.document["task_id"])


async def _complete_child(api: Api, state: RunState, parent: RunState) -> None:
    """Finishing would cancel its card, so it stays open, and the next child of that name is this one."""
    if state.parked:
        state.update(await fetch(api, state.document["id"]))
    else:
        await finish(api, state, {"reason": "completed", "unless_waiting": True})
    if state.document["status"] != "stopped" and state.opened_with:
        parent.waiting_children[state.document["within"], state.opened_with["process"]] = state
