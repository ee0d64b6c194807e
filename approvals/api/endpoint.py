"""What an endpoint is: a route, the types that describe it, and a handler that calls one service verb."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from pydantic import AfterValidator
from starlette.requests import Request

from approvals.asgi.line import wait_options
from approvals.connections.ssh.sender import SshSender
from approvals.service.context import Db, Tx
from approvals.service.idempotency import IdempotencyKey
from approvals.service.inputs import NoInput
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import expire_and_read
from approvals.service.runs.write_once import write_once
from approvals.service.service import Service
from approvals.service.waiting import MAX_WAIT_SECONDS, WaitOptions
from approvals.values.fields import DurationMs, Input

P = ParamSpec("P")
T = TypeVar("T")


def _within_max_wait(wait_ms: int) -> int:
    if wait_ms > MAX_WAIT_SECONDS * 1000:
        raise ValueError(f"must be at most {MAX_WAIT_SECONDS} seconds")
    return wait_ms


class WaitQuery(Input):
    wait: Annotated[DurationMs, AfterValidator(_within_max_wait)] = 0


@dataclass(slots=True)
class Call:
    """One request, authenticated and parsed."""

    service: Service
    request: Request
    caller: Caller
    id: str
    query: Any
    body: Any
    name: IdempotencyKey | None
    ssh: SshSender

    @property
    def waiting(self) -> WaitOptions:
        return wait_options(self.request, self.query.wait)

    def expire_and_read(
        self, query: Callable[Concatenate[Db, Caller, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        share = self.service.shares.of(self.caller)
        return share.on_thread(lambda: expire_and_read(self.service, query, self.caller, *args, **kwargs))

    def write(self, verb: Callable[..., Any], *args: object, again: Callable[[Tx, Caller, str], Any]) -> Awaitable[Any]:
        """Applies the verb to the path's id, once for each `Idempotency-Key`."""
        return write_once(self.service, self.name, self.caller, self.id, verb, args, again)


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[[Call], Awaitable[object]]
    answer: Any
    body: type[Input] = NoInput
    query: type[Input] = NoInput
    status: int = 200
