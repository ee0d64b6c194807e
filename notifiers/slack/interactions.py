"""The one handler behind both transports: a payload in, and the acknowledgement out within Slack's three seconds."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from approvals.errors import Conflict, Forbidden, Refusal, Unavailable
from approvals.service.notifications.posted_messages import is_known_message, redraw_message
from approvals.service.people_and_keys.slack_people import refuse_in_slack
from approvals.service.permissions.callers import Person
from approvals.service.service import Service

from . import answers, modals, notices
from .api import SlackApi, SlackFailure, answer_to
from .blocks import Json
from .members import Members, Unconfirmed

T = TypeVar("T")

_ACKNOWLEDGE_WITHIN_SECONDS = 1.5
_STILL_WORKING = "Still working on it. The card will show the outcome."
_MONEY_FIELDS = ("add_usd", "max_cost_usd")
_MENDED_BY_EDITING = ("invalid_request", "unchanged", "edit_refused", "needs_admin")

log = logging.getLogger(__name__)


class Interactions:
    def __init__(self, service: Service, api: SlackApi) -> None:
        self._service = service
        self._api = api
        self._members = Members(service, api)
        self._tasks: set[asyncio.Task[Any]] = set()
        # The workspace's id is fetched now, so that the first answer need not wait for it.
        self._start(self._members.installation())

    async def handle(self, payload: Json) -> Json | None:
        """Work that outlasts the acknowledgement goes on, and reports back by another route."""
        if "command" in payload:
            listing = self._start(self._list(payload))
            if await _in_time(listing):
                return listing.result() | {"response_type": "ephemeral"}
            self._start(self._list_late(listing, payload["response_url"]))
        elif payload.get("type") == "block_actions" and payload["actions"][0]["action_id"] in answers.ATTEMPTS:
            await _in_time(self._start(self._press(payload)))
        elif payload.get("type") == "view_submission" and payload["view"]["callback_id"] in answers.ATTEMPTS:
            submitting = self._start(self._submit(payload))
            if await _in_time(submitting):
                return _form_reply(submitting.result(), payload["view"])
            self._start(self._submit_late(submitting, payload["view"]["id"]))
            return {"response_action": "update", "view": modals.outcome_view(_STILL_WORKING)}
        return None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _list(self, command: Json) -> Json:
        try:
            person = await self._person({"id": command["user_id"], "team_id": command["team_id"]}, "list", None)
            return await answers.waiting_for(self._service, person)
        except Refusal as refusal:
            return _explanation(refusal)

    async def _list_late(self, listing: asyncio.Task[Json], response_url: str) -> None:
        await self._api.tell_privately(response_url, await listing)

    async def _press(self, payload: Json) -> None:
        button, target_id = payload["actions"][0]["action_id"], payload["actions"][0]["value"]
        refusal = None
        try:
            person = await self._person(payload["user"], answers.ATTEMPTS[button], target_id)
            if form := await answers.press(self._service, person, button, target_id):
                await self._open(form, payload["trigger_id"])
        except Refusal as error:
            refusal = error
        self._start(self._redraw_if_needed(payload, target_id, is_stale=isinstance(refusal, Conflict)))
        if refusal:
            await self._explain(payload, _explanation(refusal))

    async def _explain(self, press: Json, explanation: Json) -> None:
        """A card in a thread shows in the channel too, and a press does not say in which of them it was made."""
        container = press["container"]
        if thread_ts := container.get("thread_ts") or press["message"].get("thread_ts"):
            self._start(self._api.tell_in_thread(container["channel_id"], thread_ts, press["user"]["id"], explanation))
        await self._api.tell_privately(press["response_url"], explanation)

    async def _open(self, form: Json, trigger_id: str) -> None:
        try:
            await answer_to(self._api.web.views_open(trigger_id=trigger_id, view=form))
        except SlackFailure as failure:
            message = f"The form did not open, and nothing was done. Press the button again. {failure}"
            raise Unavailable("slack_unavailable", message) from None

    async def _redraw_if_needed(self, payload: Json, target_id: str, *, is_stale: bool) -> None:
        channel, ts = payload["container"]["channel_id"], payload["container"]["message_ts"]
        if is_stale or not await asyncio.to_thread(self._service.read, is_known_message, channel, ts):
            # A grant's button names the run, and may stand on the message of its expired card.
            shown_id = payload["message"]["blocks"][0]["block_id"]
            card_id = shown_id if shown_id.startswith("card_") else None
            thread_ts = payload["message"].get("thread_ts", ts)
            await self._service.write_async(redraw_message, target_id, card_id, channel, ts, thread_ts)

    async def _submit(self, payload: Json) -> Refusal | None:
        view = payload["view"]
        form, target_id = view["callback_id"], view["private_metadata"]
        try:
            person = await self._person(payload["user"], answers.ATTEMPTS[form], target_id)
            await answers.submit(self._service, person, form, target_id, modals.entered_values(view))
        except Refusal as refusal:
            return refusal
        return None

    async def _submit_late(self, submitting: asyncio.Task[Refusal | None], view_id: str) -> None:
        refusal = await submitting
        outcome = modals.outcome_view(f"Nothing was changed. {refusal.message}" if refusal else "Done.")
        await answer_to(self._api.web.views_update(view_id=view_id, view=outcome))

    async def _person(self, member: Json, attempt: str, target_id: str | None) -> Person:
        try:
            return await self._members.identify(member["id"], member.get("team_id"))
        except Forbidden as refusal:
            await self._service.write_async(refuse_in_slack, member["id"], attempt, target_id, refusal)
            raise

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            is_expected = isinstance(error, SlackFailure | Refusal)
            log.warning("A call to Slack did not go through: %s", error, exc_info=None if is_expected else error)


def _explanation(refusal: Refusal) -> Json:
    return notices.explanation(refusal.message, refusal.url if isinstance(refusal, Unconfirmed) else None)


async def _in_time(task: asyncio.Task[Any]) -> bool:
    await asyncio.wait([task], timeout=_ACKNOWLEDGE_WITHIN_SECONDS)
    return task.done()


def _form_reply(refusal: Refusal | None, view: Json) -> Json | None:
    """A fault that the person can mend keeps the form open. Any other replaces it with the reason."""
    if refusal is None:
        return None
    inputs = list(view["state"]["values"])
    faults = {name.rpartition(".")[2]: f"This {fault}." for name, fault in refusal.fields.items()}
    if view["callback_id"] == "edit" and faults.keys().isdisjoint(inputs) and refusal.code in _MENDED_BY_EDITING:
        faults = {inputs[0]: refusal.message}
    elif refusal.code == "needs_admin":
        faults = dict.fromkeys(_MONEY_FIELDS, refusal.message)
    elif isinstance(refusal, Unavailable):
        faults = {inputs[-1]: refusal.message}
    if errors := {name: fault for name, fault in faults.items() if name in inputs}:
        return {"response_action": "errors", "errors": errors}
    return {"response_action": "update", "view": modals.outcome_view(refusal.message)}
