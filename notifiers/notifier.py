"""What every channel is."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from approvals.store.tables.deliveries import Delivery

# How long one call to an outside service may take.
TIMEOUT_SECONDS = 15


class Notifier(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def events(self) -> frozenset[str]: ...

    def connected(self) -> AbstractAsyncContextManager[None]:
        """Holds whatever `send` needs. Entering it waits for nothing outside."""

    async def send(self, delivery: Delivery) -> bool:
        """Tells of things as they now stand. False if there is nothing left to tell; raises `Undelivered`."""
