"""Between an MCP client and a server: tool calls go through the gate, and all else passes as it is."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, TypeVar

from mcp.types import INVALID_PARAMS

from approvals import ApprovalsError, RunStopped
from approvals.adapters.mcp.gate import Gate, Permit, digest
from approvals.adapters.mcp.links import Link
from approvals.adapters.mcp.timeouts import CANCELLED
from approvals.adapters.mcp.upstream import Upstream
from approvals.client.api import log
from approvals.client.comments import approval_note
from approvals.client.fields import Json
from approvals.mcp_results import outcome_of, tool_error, with_note
from approvals.values.changes import merged

T = TypeVar("T")

# How long a slow service may hold up an answer, beyond the wait for a person.
SPARE_S = 1.5
# A server that ignores letter case could take a stray "Name" for the tool's name.
_CALL_PARAMS = ("name", "arguments", "_meta", "task", "inputResponses", "requestState")


@dataclass(frozen=True)
class Options:
    wait: float
    name_prefix: str
    trust_annotations: bool


class Proxy:
    def __init__(self, client: Link, server: Link, gate: Gate, options: Options) -> None:
        self._client, self._server, self._gate, self._options = client, Upstream(server), gate, options
        self._calls: dict[object, asyncio.Task[None]] = {}
        # Calls that the server has answered with a question. Sent again with the answer, each is the same action.
        self._paused: dict[str, list[Permit]] = {}
        self._background: set[asyncio.Task[Any]] = set()

    async def serve(self) -> bool:
        """Until either side hangs up. Returns whether that was the client."""
        sides = [asyncio.create_task(self._from_client()), asyncio.create_task(self._from_server())]
        ended, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
        for task in (*sides, *self._calls.values()):
            task.cancel()
        for permits in self._paused.values():
            for permit in permits:
                self._start(self._settle(permit, "unknown"))
        await asyncio.wait(sides)
        while self._background:
            await asyncio.wait(self._background)
        await self._gate.close()
        for side in ended:
            side.result()
        return sides[0] in ended

    async def _from_server(self) -> None:
        async for message in self._server.messages():
            await self._client.send(message)

    async def _from_client(self) -> None:
        async for message in self._client.messages():
            match message:
                case {"method": "tools/call", "id": request_id}:
                    self._calls[request_id] = self._start(self._answer(message))
                case {"method": "tools/call"}:
                    log.warning("Dropped a tool call that had no id.")
                case {"method": method, "params": {"requestId": int() | str() as request_id}} if (
                    method == CANCELLED and request_id in self._calls
                ):
                    self._calls.pop(request_id).cancel()
                case _:
                    await self._server.send(message)

    async def _answer(self, request: Json) -> None:
        """One task takes the call from end to end, since each hand-over to another costs turns of the event loop."""
        params = {name: value for name, value in (request.get("params") or {}).items() if name in _CALL_PARAMS}
        settlement = None
        try:
            if isinstance(params.get("name"), str) and isinstance(params.get("arguments"), dict | None):
                permit = await self._admit(request["id"], params)
                response, outcome = await self._forward(request | {"params": params}, permit)
                if outcome:
                    settlement = (permit, outcome, response.get("result"))
                response = with_note(response, approval_note(permit.action.comment, permit.changes))
            else:
                response = {"error": {"code": INVALID_PARAMS, "message": "A call needs a name and named arguments."}}
        except ApprovalsError as error:
            response = tool_error(str(error))
        except Exception as error:
            log.exception("A tool call failed in the proxy.")
            response = tool_error(f"The approvals proxy failed ({type(error).__name__}).")
        # From here on nothing cancels it, so the settlement is delivered.
        self._calls.pop(request["id"], None)
        unsent = [response]

        async def respond() -> None:
            if unsent:
                await self._respond(request["id"], unsent.pop())

        if settlement:
            # The next call is judged on this one's outcome, but an outage must not keep the result from the client.
            with _if_slower_than(SPARE_S, lambda: self._start(respond())):
                await self._settle(*settlement)
        await respond()

    async def _respond(self, request_id: object, response: Json) -> None:
        await self._client.send({"jsonrpc": "2.0", "id": request_id, **response})

    async def _admit(self, request_id: object, params: Json) -> Permit:
        call = asyncio.current_task()

        def give_up() -> None:
            if call and not call.cancelling():
                call.cancel()
                self._calls.pop(request_id, None)
                words = "No answer from the approvals service in time. The tool was not called."
                self._start(self._respond(request_id, tool_error(words)))

        # Not a timeout around it: taking the request back from a service that hangs takes longer still.
        with _if_slower_than(self._options.wait + SPARE_S, give_up):
            return await self._ask(params)

    async def _ask(self, params: Json) -> Permit:
        is_an_answer = params.get("inputResponses") or params.get("requestState") is not None
        if is_an_answer and self._paused.get(key := _round(params, params.get("requestState"))):
            if not (left := await self._gate.time_left()):
                raise RunStopped("The run stopped while this call waited for input.")
            if self._paused[key]:
                permit = self._paused[key].pop()
                return replace(permit, timeout=min(permit.timeout, left))
        effect = self._server.claimed_effect(params["name"]) if self._options.trust_annotations else None
        name = self._options.name_prefix + params["name"]
        return await self._gate.ask(name, params.get("arguments") or {}, effect, self._options.wait)

    async def _forward(self, request: Json, permit: Permit) -> tuple[Json, str | None]:
        """The response, and the outcome to settle before it is passed on, if there is one."""
        sent = merged(request, {"params": {"arguments": permit.changes}}) if permit.changes else request
        try:
            response = await self._server.call(sent, permit.timeout, permit.run_deadline - monotonic())
        except BaseException as error:
            self._start(self._settle(permit, "unknown"))
            if isinstance(error, TimeoutError):
                return tool_error(f"The tool gave no answer in {permit.timeout:g} s. It may have taken effect."), None
            raise
        result = response.get("result")
        if result and result.get("resultType") == "input_required":
            self._paused.setdefault(_round(request["params"], result.get("requestState")), []).append(permit)
            return response, None
        return response, outcome_of(response)

    async def _settle(self, permit: Permit, outcome: str, result: Json | None = None) -> None:
        try:
            await self._gate.settle(permit, outcome, result)
        except ApprovalsError as error:
            log.warning("%s", error)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


@contextmanager
def _if_slower_than(seconds: float, act: Callable[[], object]) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(seconds, act)
    try:
        yield
    finally:
        timer.cancel()


def _round(params: Json, request_state: object) -> str:
    return digest(params["name"], params.get("arguments") or {}, request_state)
