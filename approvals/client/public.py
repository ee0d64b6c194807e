"""The names that `approvals` exports."""

from approvals.client.arguments import jsonable
from approvals.client.async_client import AsyncClient
from approvals.client.errors import (
    AlreadyDone,
    ApiError,
    ApprovalsError,
    ChildStopped,
    Denied,
    Edited,
    Pending,
    RunStopped,
    Unavailable,
    Unsettled,
)
from approvals.client.run import Action, AsyncRun, Run
from approvals.client.settling import AsyncAction
from approvals.client.sync_client import Client
from approvals.client.tools import current_run, tool

__all__ = [
    "Action",
    "AlreadyDone",
    "ApiError",
    "ApprovalsError",
    "AsyncAction",
    "AsyncClient",
    "AsyncRun",
    "ChildStopped",
    "Client",
    "Denied",
    "Edited",
    "Pending",
    "Run",
    "RunStopped",
    "Unavailable",
    "Unsettled",
    "current_run",
    "jsonable",
    "tool",
]
