"""All that differs between the sync and the async client: how to send, sleep and call."""

from collections.abc import Coroutine
from typing import Any, NamedTuple, Protocol, TypeVar

T = TypeVar("T")


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str


class Transport(Protocol):
    async def send(self, method: str, path: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Reply:
        """One attempt, following no redirect. Raises ConnectionError if no whole reply came."""

    async def sleep(self, seconds: float) -> None: ...

    async def resolve(self, result: Any) -> Any:
        """The value of what one of the user's functions returned."""

    async def shield(self, cleanup: Coroutine[Any, Any, None]) -> None:
        """Runs `cleanup` for a caller that has been interrupted."""

    async def close(self) -> None: ...


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine of the client's on the sync transport, where it never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as returned:
        result: T = returned.value
        return result
    except RuntimeError as error:
        # Python swaps a StopIteration that leaves a coroutine, but this one is the user's own error.
        if isinstance(error.__cause__, StopIteration) and error.args == ("coroutine raised StopIteration",):
            raise error.__cause__ from None
        raise
    raise AssertionError("A coroutine suspended on the sync transport.")
