"""Sending one allowed request, passing its answer on, and saying what became of it."""

import asyncio
import hashlib
import json
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from aiohttp import ClientResponse

from approvals.connections.cache import CachedConnection
from approvals.connections.http.answers import AnswerFilter
from approvals.connections.http.request import HttpRequest
from approvals.enforcer.codes import Outcome
from approvals.enforcer.intent import reference_in
from approvals.errors import Refusal, ShuttingDown
from approvals.relay.admission import Admitted
from approvals.relay.cutoff import Watch
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import NO_RETRY, BadGateway, NotServed, secret_refused
from approvals.relay.reply import Headers, Reply, id_headers

# An answer up to this size is passed on whole, and can hold a reference.
_WHOLE_BYTES = 1024 * 1024
# The other side turned the request away, or asks for it to be made elsewhere.
_NOT_TAKEN = (301, 307, 308, 408, 421, 425, 429)
_LONGEST_HEADER = 1500
_NO_BODY = (204, 304)
_WHAT_BECAME = {
    "succeeded": "The write itself succeeded: do not send it again.",
    "unknown": "The write may have taken effect. Check before you send it again.",
}


class Ending(NamedTuple):
    """What is left to pass on once the call is settled. With a `status` it is the whole answer."""

    body: bytes
    status: int | None = None
    headers: Headers = []  # noqa: RUF012


class HttpCall:
    def __init__(
        self,
        outbound: Outbound,
        cached: CachedConnection,
        request: HttpRequest,
        admitted: Admitted,
        reply: Reply,
        own_url: str,
    ) -> None:
        self._outbound, self._cached, self._request, self._reply, self._own_url = (
            outbound,
            cached,
            request,
            reply,
            own_url,
        )
        self._decision, self._intent = admitted
        self._is_sent = self._is_whole = False
        self._status: int | None = None
        # The first megabyte, as the caller gets it.
        self._beginning = bytearray()
        self._streaming = asyncio.Event()
        self.ending = Ending(b"")
        self.caller_left = False

    async def make(self) -> None:
        request, credentials, name = self._request, self._cached.credentials, self._cached.record.name
        method, url, body = request.method, request.url, request.body
        headers = await credentials.signed(method, url, request.headers | {"accept-encoding": "identity"}, body)
        self._is_sent = True
        async with self._outbound.request(method, url, headers, body, to=name, writes=self._intent.writes) as answer:
            self._status = answer.status
            if answer.status == 401:
                credentials.forget()
                raise secret_refused(name)
            if not 200 <= answer.status < 600:
                self._status = None
                raise BadGateway("unreadable_answer", f"{name} answered with the status {answer.status}.")
            await self._pass_on(answer, AnswerFilter(answer, self._cached.record, credentials.masks, self._own_url))

    async def _pass_on(self, answer: ClientResponse, shown: AnswerFilter) -> None:
        headers, length = (
            shown.headers() + id_headers(self._decision) + self._from_the_approver(),
            answer.content_length,
        )
        if self.outcome == "unknown":
            headers = [header for header in headers if header[0] not in dict(NO_RETRY)] + NO_RETRY
        stated_length = [(b"content-length", b"%d" % length)] if length is not None else []
        if self._request.method == "HEAD" or answer.status in _NO_BODY:
            self._is_whole, kept = True, stated_length if self._request.method == "HEAD" else []
            self.ending = Ending(b"", answer.status, headers + kept)
            return
        may_be_short = self._intent.writes and shown.is_json if length is None else length <= _WHOLE_BYTES
        while may_be_short and len(self._beginning) <= _WHOLE_BYTES:
            if not (piece := await answer.content.readany()):
                self._beginning += shown.end()
                whole_length = (b"content-length", b"%d" % len(self._beginning))
                self._is_whole = True
                self.ending = Ending(bytes(self._beginning), answer.status, [*headers, whole_length])
                return
            self._beginning += shown.feed(piece)
        await self._reply.start(answer.status, headers + stated_length if shown.keeps_length else headers)
        self._streaming.set()
        await self._stream(answer, shown)

    def _from_the_approver(self) -> Headers:
        said = {b"x-approvals-comment": self._decision.comment, b"x-approvals-edited": self._request.changes}
        # Proxies and clients limit a header's size.
        return [(name, json.dumps(value).encode()[:_LONGEST_HEADER]) for name, value in said.items() if value]

    async def _stream(self, answer: ClientResponse, shown: AnswerFilter) -> None:
        ready = bytes(self._beginning)
        # The last piece waits for the settlement: with a stated length, it is what ends the answer.
        while not answer.content.at_eof():
            await self._reply.write(ready)
            ready = shown.feed(await answer.content.readany())
            self._beginning += ready[: max(0, _WHOLE_BYTES - len(self._beginning))]
        self._is_whole, self.ending = True, Ending(ready + shown.end())

    def unless_it_writes(self, caller_left: Watch) -> Watch:
        """A write whose caller has left is seen through, or nobody would know what became of it."""

        async def watch() -> Refusal:
            reason = await caller_left()
            self.caller_left = True
            if self._intent.writes:
                await self._streaming.wait()
            return reason

        return watch

    @property
    def outcome(self) -> Outcome:
        status = self._status
        if not self._is_sent:
            return "not_executed"
        if not self._intent.writes:
            return "succeeded" if self._is_whole and status and status < 400 else "failed"
        # A 302 may mean that the form was accepted, or that the caller must sign in first.
        if status is None or status >= 500 or status == 302:
            return "unknown"
        return "not_executed" if status in _NOT_TAKEN else "failed" if status >= 400 else "succeeded"

    def settlement(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"outcome": self.outcome, "status_code": self._status}
        if self._is_whole:
            fields["result_digest"] = hashlib.sha256(self._beginning[:_WHOLE_BYTES]).hexdigest()
            if self.outcome == "succeeded" and any(rule.reference_from for rule in self._intent.rules.values()):
                with suppress(ValueError, RecursionError):
                    fields["reference"] = reference_in(self._intent, msgspec.json.decode(self._beginning))
        return fields

    def explained(self, fault: Refusal) -> Refusal:
        """Tells the agent what became of a write that it gets no answer to."""
        if not isinstance(fault, NotServed) and self._intent.writes and self.outcome in _WHAT_BECAME:
            # A 503 would tell an SDK to send it again.
            if isinstance(fault, ShuttingDown):
                fault = BadGateway(fault.code, "The server stopped before it had the whole answer.")
            fault.message = f"{fault.message} {_WHAT_BECAME[self.outcome]}"
        return fault
