"""Passing one allowed call to the provider, and its answer to the caller."""

import asyncio

import msgspec
from aiohttp import ClientResponse

from approvals.clock import Clock
from approvals.errors import Refusal
from approvals.gateway.output_caps import corrected_request
from approvals.gateway.upstream import Upstream, returned_headers
from approvals.model_calls import Meter, ModelRequest
from approvals.model_calls.apis import Json
from approvals.model_calls.metering import USAGE_WAIT_SECONDS
from approvals.relay.cutoff import Watch
from approvals.relay.refusals import error_document
from approvals.relay.reply import HttpReply, id_headers
from approvals.service.views.actions import Decision

_MOST_CORRECTIONS = 8


class _Embeddings(msgspec.Struct):
    """The vectors, which may be many megabytes, are skipped unread."""

    model: object = None
    usage: object = None
    error: object = None


class ModelCall:
    def __init__(
        self,
        call: ModelRequest,
        upstream: Upstream,
        reply: HttpReply,
        decision: Decision,
        clock: Clock,
        *,
        cap_is_ours: bool,
    ) -> None:
        self._upstream, self._reply, self._decision, self._clock = upstream, reply, decision, clock
        self._first_cap, self._cap_is_ours = call.cap, cap_is_ours
        self.meter = Meter(call)
        self._started_ms = clock.now_ms()
        self._ending = b""

    async def make(self) -> None:
        for corrections_left in range(_MOST_CORRECTIONS, -1, -1):
            call = self.meter.call
            async with self._upstream.call(call.content) as answer:
                self.meter.begin(answer.status, answer.content_type)
                if self.meter.streams:
                    return await self._stream(answer)
                body = await self._upstream.read(answer)
            # A request that was refused as invalid has cost nothing.
            if corrections_left and answer.status in (400, 422):
                instead = await asyncio.to_thread(corrected_request, call, body, cap_is_ours=self._cap_is_ours)
                if instead:
                    self.meter = Meter(instead)
                    continue
            return await self._whole(answer, body)
        return None

    def settlement(self) -> Json:
        return self.meter.settlement((self._clock.now_ms() - self._started_ms) / 1000)

    async def finish(self, fault: Refusal | None) -> None:
        if fault and not self._reply.started:
            await self._reply.fail(fault)
        elif fault and not self._ending:
            # So that half an answer is never taken for a whole one.
            await self._reply.end(b"event: error\ndata: %b\n\n" % msgspec.json.encode(error_document(fault)))
        else:
            await self._reply.end(self._ending)

    def after_usage(self, caller_left: Watch) -> Watch:
        """A caller may hang up after the last token, just before the provider reports usage, so that is waited for."""

        async def watch() -> Refusal:
            reason = await caller_left()
            if self.meter.awaits_usage:
                await asyncio.sleep(USAGE_WAIT_SECONDS)
            return reason

        return watch

    async def _whole(self, answer: ClientResponse, body: bytes) -> None:
        self.meter.feed(_without_vectors(body) if self.meter.call.api == "embeddings" else body)
        self.meter.end()
        await self._start(answer)
        await self._reply.write(body)

    async def _stream(self, answer: ClientResponse) -> None:
        await self._start(answer)
        masking = self._upstream.masking(answer)
        async for piece in answer.content.iter_any():
            await self._reply.write(self.meter.feed(masking.feed(piece)))
        self._ending = self.meter.feed(masking.end()) + self.meter.end()

    async def _start(self, answer: ClientResponse) -> None:
        headers = returned_headers(answer) + id_headers(self._decision)
        if self._decision.max_output_tokens or self.meter.call.cap != self._first_cap:
            headers.append((b"x-approvals-output-cap", str(self.meter.call.cap).encode()))
        await self._reply.start(answer.status, headers)


def _without_vectors(body: bytes) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(body, type=_Embeddings))
    except (msgspec.DecodeError, RecursionError):
        return b""
