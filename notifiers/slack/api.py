"""Slack's Web API, with every failure put in words that say how to mend it."""

import logging
from collections.abc import Awaitable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from approvals.service.notifications.outbox import Undelivered

from ..http_calls import retry_after_s, why_unreachable
from ..settings import SlackSettings
from .blocks import Json

# The name of this channel in the outbox.
SLACK = "slack"

_NEW_TOKEN = "Copy the token again from the app's settings in Slack."
_MAY_NOT_POST = "Let the app post in the channel, or choose another."
# Errors that no retry fixes until a person has acted, each with what that person should do.
_PERMANENT_ERRORS = {
    "not_in_channel": "Invite the app: type /invite @approvals in the channel.",
    "channel_not_found": "Check the channel's id, and if it is private type /invite @approvals in it.",
    "is_archived": "Unarchive the channel, or choose another.",
    "is_inactive": "Unarchive the channel.",
    **dict.fromkeys(("restricted_action", "ekm_access_denied"), _MAY_NOT_POST),
    **dict.fromkeys(("restricted_action_read_only_channel", "restricted_action_thread_only_channel"), _MAY_NOT_POST),
    "team_not_found": "Give the channel's id, not its name.",
    "team_access_not_granted": "Add the app to the channel's workspace.",
    "cant_update_message": "Another Slack app posted that message, so this one cannot edit it.",
    "missing_scope": "Update the app from `approvals slack manifest`, and reinstall it.",
    "edit_window_closed": "The workspace does not let a message this old be edited.",
    **dict.fromkeys(("invalid_auth", "not_authed", "token_revoked", "token_expired"), _NEW_TOKEN),
    **dict.fromkeys(("account_inactive", "not_allowed_token_type"), _NEW_TOKEN),
    **dict.fromkeys(("invalid_blocks", "msg_blocks_too_long", "msg_too_long"), "Answer on the page instead."),
}
_THREAD_IS_CLOSED = (
    "restricted_action_thread_locked",
    "restricted_action_non_threadable_channel",
    "cannot_reply_to_message",
)
_RATE_LIMITED = ("ratelimited", "rate_limited")
# A message is sent as written: no link is found in it, and none is previewed.
_AS_WRITTEN: Json = {"parse": "none"}
_NO_PREVIEWS: Json = {"unfurl_links": False, "unfurl_media": False}

# At debug level the library logs whole requests.
sdk_log = logging.getLogger(f"{__name__}.sdk")
sdk_log.setLevel(logging.WARNING)


class SlackFailure(Undelivered):
    """`code` is Slack's own, where it gave one."""

    def __init__(self, code: str | None, message: str, *, retry_after_s: float | None = None) -> None:
        super().__init__(message, retry=code not in _PERMANENT_ERRORS, retry_after_s=retry_after_s)
        self.code = code


class Posted(NamedTuple):
    """`thread_ts` is its own `ts` unless it is a reply."""

    channel: str
    ts: str
    thread_ts: str


class SlackApi:
    def __init__(self, settings: SlackSettings, environ: Mapping[str, str], session: aiohttp.ClientSession) -> None:
        token = settings.bot_token.get_secret_value()
        # The library's own retry can post a message twice.
        self.web = AsyncWebClient(token, settings.api_url, session=session, retry_handlers=[], logger=sdk_log)
        # By default the library takes a proxy from the process's environment.
        proxy = environ.get("HTTPS_PROXY") or environ.get("https_proxy")
        self.web.proxy = proxy if proxy and settings.api_url.startswith("https:") else None
        self._session = session

    async def post(self, channel: str, message: Json, thread_ts: str | None = None) -> Posted:
        """A reply is shown in the channel too, and only there if its thread takes no replies."""
        thread: Json = {"thread_ts": thread_ts, "reply_broadcast": True} if thread_ts else {}
        fields = message | thread | _AS_WRITTEN | _NO_PREVIEWS
        try:
            reply = await answer_to(self.web.chat_postMessage(channel=channel, **fields))
        except SlackFailure as failure:
            if thread_ts and failure.code in _THREAD_IS_CLOSED:
                return await self.post(channel, message)
            raise
        return Posted(reply["channel"], reply["ts"], reply["message"].get("thread_ts") or reply["ts"])

    async def update(self, channel: str, ts: str, message: Json) -> None:
        try:
            await answer_to(self.web.chat_update(channel=channel, ts=ts, **message, **_AS_WRITTEN))
        except SlackFailure as failure:
            # Someone has deleted the message, so there is nothing to update.
            if failure.code != "message_not_found":
                raise

    async def tell_in_thread(self, channel: str, thread_ts: str, member_id: str, message: Json) -> None:
        """Replies privately. Through a `response_url`, Slack documents only public replies in a thread."""
        place: Json = {"channel": channel, "thread_ts": thread_ts, "user": member_id}
        await answer_to(self.web.chat_postEphemeral(**place, **message, **_AS_WRITTEN))

    async def tell_privately(self, response_url: str, message: Json) -> None:
        private = message | _AS_WRITTEN | {"response_type": "ephemeral", "replace_original": False}
        try:
            posting = self._session.post(response_url, json=private, proxy=self.web.proxy, allow_redirects=False)
            async with posting as response:
                response.raise_for_status()
        except (aiohttp.ClientError, TimeoutError):
            raise SlackFailure(None, "Slack did not take a private reply.") from None


async def answer_to(call: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await call
    except SlackApiError as error:
        raise _refusal(error.response) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SlackFailure(None, f"Slack {why_unreachable(error)}.") from None


def _refusal(response: Any) -> SlackFailure:
    if not isinstance(response, AsyncSlackResponse):
        return SlackFailure(None, "Slack's answer could not be read.")
    code = response.data.get("error") if isinstance(response.data, dict) else None
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS or code in _RATE_LIMITED:
        wait_s = retry_after_s(response.headers) or 1
        return SlackFailure(code, "Slack is limiting the rate of messages (ratelimited).", retry_after_s=wait_s)
    return SlackFailure(
        code, f"Slack answered {code or response.status_code}. {_PERMANENT_ERRORS.get(code or '', '')}".strip()
    )
