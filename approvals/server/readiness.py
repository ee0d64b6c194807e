"""`/readyz`: whether a load balancer should send requests here."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from approvals.asgi.replies import json_reply, problem_reply
from approvals.errors import ShuttingDown
from approvals.service.maintenance.writable import WriteProbe, not_writable
from approvals.service.service import Service

_TIMEOUT_SECONDS = 2


class Readiness:
    def __init__(self, service: Service) -> None:
        self._probe = WriteProbe(service)
        self._trial: asyncio.Task[bool] | None = None
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True

    async def answer(self, _: Request) -> Response:
        if self._stopping:
            return problem_reply(ShuttingDown())
        # The probe needs no token, so concurrent probes share one write and cannot flood the writer.
        if self._trial is None or self._trial.done():
            self._trial = asyncio.create_task(self._probe.can_write())
        trial = self._trial
        await asyncio.wait([trial], timeout=_TIMEOUT_SECONDS)
        return json_reply({"status": "ready"}) if trial.done() and trial.result() else problem_reply(not_writable())
