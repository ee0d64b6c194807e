"""One allowed request, from sending it to the end of its answer."""

import hashlib
from time import monotonic
from types import ModuleType
from typing import Any, Self

from approvals import AsyncAction
from approvals.adapters.gating import CallGuard, never_sent, raising_as, settle
from approvals.adapters.http.describing import action_fields, edited_body, model_request, outcome, sdk_error
from approvals.client.comments import approval_note
from approvals.client.edits import CannotEdit, following_edits
from approvals.client.fields import Json
from approvals.model_calls import Meter, ModelRequest

_PHASES = ("connect", "read", "write", "pool")
_ABOUT_THE_BYTES = ("content-encoding", "content-length", "transfer-encoding")


class Exchange:
    def __init__(
        self, library: ModuleType, request: Any, action: AsyncAction, call: ModelRequest | None, changes: Json
    ) -> None:
        self._changes = changes
        self._library, self._action, self._call = library, action, call
        self._began = monotonic()
        self._digest = hashlib.sha256()
        self._response: Any = None
        self._meter = Meter(call) if call else None
        self.request = self._to_send(request)

    @classmethod
    async def allowed(cls, library: ModuleType, call_guard: CallGuard, request: Any) -> Self:
        declared = request.extensions.get("approvals", {})

        async def ask(changes: Json) -> Self:
            sent = request
            if changes:
                if call or "arguments" in declared:
                    raise CannotEdit("the arguments that were shown are not the request's body")
                headers, content = _without_framing(request.headers), edited_body(request, changes)
                sent = library.Request(
                    request.method, request.url, headers=headers, content=content, extensions=request.extensions
                )
            fields = action_fields(sent, call) | declared
            if changes:
                call_guard.check_editable(fields["name"])
            action = await call_guard.ask(call_guard.current(), fields.pop("name"), fields)
            return cls(library, sent, action, call, changes)

        with raising_as(sdk_error(request)):
            call = model_request(request, declared)
            return await following_edits(ask)

    def _to_send(self, request: Any) -> Any:
        allowed, own = self._action.timeout, request.extensions.get("timeout", {})
        timeout = {phase: allowed if own.get(phase) is None else min(own[phase], allowed) for phase in _PHASES}
        headers, body = request.headers, {"stream": self._library.ByteStream(request.content)}
        if self._call:
            headers, body = _without_framing(headers), {"content": self._call.content}
        extensions = {**request.extensions, "timeout": timeout}
        return self._library.Request(request.method, request.url, headers=headers, extensions=extensions, **body)

    @property
    def decodes(self) -> bool:
        """Whether `passing` is to be given the answer decompressed."""
        return self._call is not None

    def answered(self, response: Any, stream: object) -> Any:
        """The response for the caller, whose `stream` goes through `passing`."""
        self._response, headers = response, response.headers
        if self._meter:
            self._meter.begin(response.status_code, headers.get("content-type", ""))
            headers = _without_framing(headers)
        comment, changes = self._action.comment, self._changes
        answer = {"comment": comment, "changes": changes, "note": approval_note(comment, changes)}
        extensions = {**response.extensions, "approvals": answer}
        return self._library.Response(response.status_code, headers=headers, stream=stream, extensions=extensions)

    def passing(self, piece: bytes) -> bytes:
        # The library's timeout is for each read, so a trickle would never meet it.
        if monotonic() > self._began + self._action.timeout:
            raise self._library.ReadTimeout("The time allowed for this action has run out.", request=self.request)
        if self._meter:
            return self._meter.feed(piece)
        self._digest.update(piece)
        return piece

    @property
    def awaits_usage(self) -> bool:
        return self._meter is not None and self._meter.awaits_usage and not self._action.settled

    async def complete(self) -> bytes:
        """Settles an answer that has come whole, and gives the last of it."""
        rest = self._meter.end() if self._meter else b""
        await self.end()
        return rest

    async def end(self, error: BaseException | None = None) -> None:
        if self._action.settled:
            return
        if error and self._response is None and never_sent(error):
            await settle(self._action, {"outcome": "not_executed"})
        elif self._meter:
            await settle(self._action, self._meter.settlement(monotonic() - self._began))
        elif self._response is None:
            await self._action.end(error)
        else:
            await settle(self._action, self._settlement(broke_off=error is not None))

    def _settlement(self, *, broke_off: bool) -> Json:
        status, pause = self._response.status_code, self._response.headers.get("retry-after", "")
        return {
            "outcome": outcome(self.request.method, status, broke_off=broke_off),
            "status_code": status,
            "retry_after": int(pause) if pause.isdecimal() and len(pause) < 7 else None,
            "result_digest": self._digest.hexdigest(),
        }


def _without_framing(headers: Any) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.lower().decode("latin-1") not in _ABOUT_THE_BYTES]
