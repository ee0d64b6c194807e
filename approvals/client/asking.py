"""Asking for one action, and waiting while a person decides."""

from contextlib import suppress
from time import monotonic
from typing import NoReturn

from approvals.client.api import Api, Request, log, route
from approvals.client.comments import with_comment, with_decline
from approvals.client.errors import AlreadyDone, ApprovalsError, ChildStopped, Denied, Edited, Pending, RunStopped
from approvals.client.fields import Json
from approvals.client.settings import moment_after
from approvals.client.settling import AsyncAction, is_read, settle
from approvals.client.state import RunState, is_run
from approvals.client.tracing import Note, span

_MOMENT_S = 0.01
_DENIALS = {"already_done": AlreadyDone, "edited": Edited}


async def ask(api: Api, state: RunState, body: Json, wait: float | None) -> AsyncAction:
    """Returns only on an explicit allow."""
    run_id = state.document["id"]
    is_model = str(body.get("kind")).strip().lower() == "model"
    with span("approvals.ask", body["name"]) as note:
        request = Request("POST", route("runs", run_id, "actions"), body, lambda answer: _is_decision(answer, run_id))
        if state.may_park:
            request.headers["X-Approvals-Parks"] = "true"
        try:
            answer = await _decision(api, state, request, moment_after("wait", wait), note, is_model=is_model)
        except (ApprovalsError, GeneratorExit):
            raise
        except BaseException:
            await api.clean_up(_take_back(api, request), f"withdraw {body['name']!r}")
            raise
    if answer["decision"] != "allow":
        await _refuse(api, state, answer)
    return AsyncAction(
        api, state, answer["action_id"], answer["timeout_ms"] / 1000, is_read(body), answer.get("comment")
    )


async def run_command(api: Api, state: RunState, body: Json, wait: float | None) -> Json:
    """Has the service run a command through an SSH connection. Returns the allow, which has the result."""
    run_id = state.document["id"]
    seen: Json = {}

    def is_answer(answer: Json) -> bool:
        return _is_decision(answer, run_id) and (answer["decision"] != "allow" or "result" in answer)

    request = Request("POST", route("runs", run_id, "ssh"), body, is_answer)
    request.takes = max(state.deadline - monotonic(), 0)
    try:
        answer = await _decision(api, state, request, moment_after("wait", wait), seen.update, is_model=False)
    except (KeyboardInterrupt, SystemExit):
        # Repeating the request, to learn what became of it, could run the command.
        if seen.get("decision") == "pending":
            await api.clean_up(withdraw(api, seen["action_id"], patience=0), "withdraw the command")
        raise
    if answer["decision"] != "allow":
        await _refuse(api, state, answer)
    return answer


async def withdraw(api: Api, action_id: str, patience: float | None = None) -> Json:
    return await api.call(Request("POST", route("actions", action_id, "withdraw")), patience=patience)


async def fetch(api: Api, run_id: str) -> Json:
    return await api.call(Request("GET", route("runs", run_id), expect=is_run))


async def stop_of(api: Api, state: RunState, run: Json, message: str | None = None) -> RunStopped:
    """A child that has stopped with its parent raises the parent's stop, which has the handoff and the grant."""
    if state.parent is None:
        return await stopped(api, run, message)
    state.parent.update(parent := await fetch(api, run["within"]))
    if parent["status"] == "stopped":
        return await stop_of(
            api, state.parent, parent, message if parent["stop_reason"] == run["stop_reason"] else None
        )
    words = f"The sub-agent {run['process']} has stopped ({run['stop_reason']}) and can do no more. Go on without it."
    return await stopped(api, run, words, ChildStopped)


async def stopped(api: Api, run: Json, message: str | None = None, kind: type[RunStopped] = RunStopped) -> RunStopped:
    handoff = None
    with suppress(ApprovalsError):
        handoff = await api.call(Request("GET", route("runs", run["id"], "handoff")), patience=0)
    reason = run.get("stop_reason") or "stopped"
    message, comment = with_decline(message or f"The run has stopped ({reason}).", run), run.get("decline_reason")
    return kind(message, reason, run["id"], handoff, comment, bool(run.get("needs_grant") or run.get("successor_id")))


def _is_decision(answer: Json, run_id: str) -> bool:
    if not is_run(answer.get("run")) or answer["run"]["id"] != run_id:
        return False
    match answer:
        case {"decision": "allow", "action_id": str(action_id), "timeout_ms": int(ms), "run": {"status": "running"}}:
            return bool(action_id) and ms >= 0
        case {"decision": "pending", "action_id": str(), "card": {"id": str()}} | {"decision": "deny", "reason": str()}:
            return True
    return False


async def _decision(
    api: Api, state: RunState, request: Request, wait_until: float, note: Note, *, is_model: bool
) -> Json:
    # The first request does not wait, so that a card is announced as soon as it is filed. A model call waits for
    # a moment, which tells the service that it would rather wait for calls in flight than ask a person.
    answer = await api.call(request, wait_until=min(wait_until, monotonic() + _MOMENT_S) if is_model else 0)
    announced, asked_at = None, 0.0

    async def must_wait() -> bool:
        nonlocal announced
        note(answer)
        state.update(answer["run"])
        if answer["decision"] == "pending" and answer["card"]["id"] != announced:
            announced = answer["card"]["id"]
            await _announce(api, answer["card"])
        undecided = answer["decision"] == "pending" or (answer["decision"], answer.get("reason")) == ("deny", "held")
        return undecided and monotonic() < wait_until

    if not await must_wait():
        return answer
    with span("approvals.wait") as note_wait:
        note_wait(answer)
        while True:
            await api.pace(asked_at, wait_until)
            asked_at = monotonic()
            # A card outlives a restart of the service, so an outage is ridden out for as long as an answer is of use.
            patience = max(min(wait_until, state.deadline) - asked_at, api.settings.retry_for)
            note_wait(answer := await api.call(request, patience=patience, wait_until=wait_until))
            if not await must_wait():
                return answer


async def _announce(api: Api, card: Json) -> None:
    if api.settings.on_pending:
        await api.transport.resolve(api.settings.on_pending(card))
    else:
        log.warning("Waiting for a person to approve %r: %s", card.get("action", {}).get("name"), card.get("url"))


async def _take_back(api: Api, request: Request) -> None:
    """The interrupted request may have filed a card or won an allow. Repeating it is the only way to learn which."""
    answer = await api.call(request, patience=0)
    if answer["decision"] == "pending" or answer.get("held_by_card"):
        await withdraw(api, answer["action_id"], patience=0)
    elif answer["decision"] == "allow":
        await settle(api, answer["action_id"], {"outcome": "not_executed"}, patience=0)


async def _refuse(api: Api, state: RunState, answer: Json) -> NoReturn:
    if answer["decision"] == "pending":
        card = answer["card"]
        message = f"Not done yet: a person must approve this first ({card.get('url')}). Ask again, unchanged, later."
        raise Pending(message, answer["action_id"], card)
    reason, comment, retry_after_ms = answer["reason"], answer.get("comment"), answer.get("retry_after_ms")
    message = with_comment(answer.get("message") or f"The action was denied ({reason}).", comment)
    if answer["run"]["status"] == "stopped":
        raise await stop_of(api, state, answer["run"], message)
    raise _DENIALS.get(reason, Denied)(
        message,
        reason,
        action_id=answer.get("action_id"),
        comment=comment,
        retry_after=None if retry_after_ms is None else retry_after_ms / 1000,
        reference=answer.get("reference"),
        arguments=changes if isinstance(changes := answer.get("arguments"), dict) else None,
        held_by_card=answer.get("held_by_card") is True,
        in_doubt=answer.get("in_doubt") is True,
    )
