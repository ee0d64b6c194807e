"""The runs whose blocks the calling code is inside, innermost last."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from approvals.client.async_run import AsyncRun

entered: ContextVar[tuple["AsyncRun", ...]] = ContextVar("approvals_runs", default=())
