"""Passing one allowed call to the provider, and its answer to the caller."""

import asyncio
from contextlib import AbstractAsyncContextManager

import msgspec
from aiohttp import ClientResponse

from approvals.clock import Clock
from approvals.errors import Refusal
from approvals.gateway.upstream import returned_headers
from approvals.model_calls import Meter, ModelRequest
from approvals.model_calls.apis import Json
from approvals.model_calls.metering import USAGE_WAIT_SECONDS
from approvals.relay.cutoff import Watch
from approvals.relay.refusals import error_document
from approvals.relay.reply import HttpReply, ids_of
from approvals.service.views.actions import Decision


class ModelCall:
    def __init__(
        self,
        call: ModelRequest,
        answering: AbstractAsyncContextManager[ClientResponse],
        reply: HttpReply,
        decision: Decision,
        clock: Clock,
    ) -> None:
        self._answering, self._reply, self._decision, self._clock = answering, reply, decision, clock
        self.meter = Meter(call)
        self._started_ms = clock.now_ms()
        self._ending = b""

    async def make(self) -> None:
        async with self._answering as answer:
            self.meter.begin(answer.status, answer.content_type)
            await (self._stream if self.meter.streams else self._whole)(answer)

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
        """A caller may leave with the last word, just before the provider says what the call used."""

        async def watch() -> Refusal:
            reason = await caller_left()
            if self.meter.awaits_usage:
                await asyncio.sleep(USAGE_WAIT_SECONDS)
            return reason

        return watch

    async def _whole(self, answer: ClientResponse) -> None:
        body = self.meter.feed(await answer.read()) + self.meter.end()
        await self._start(answer)
        await self._reply.write(body)

    async def _stream(self, answer: ClientResponse) -> None:
        await self._start(answer)
        async for piece in answer.content.iter_any():
            await self._reply.write(self.meter.feed(piece))
        self._ending = self.meter.end()

    async def _start(self, answer: ClientResponse) -> None:
        headers = returned_headers(answer) + ids_of(self._decision)
        if self._decision.max_output_tokens:
            headers.append((b"x-approvals-output-cap", str(self.meter.call.cap).encode()))
        await self._reply.start(answer.status, headers)
