"""An MCP server's tool calls as the actions of one run."""

import asyncio
import hashlib
import json
import uuid
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Unpack

from approvals import ApprovalsError, AsyncAction, AsyncClient, AsyncRun, RunStopped
from approvals.client.edits import following_edits
from approvals.client.fields import Json, RunFields
from approvals.values.changes import merged


@dataclass
class Permit:
    action: AsyncAction
    call_digest: str
    operation: str
    timeout: float
    run_deadline: float  # On the monotonic clock.
    changes: Json  # A person's, to the arguments.


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Gate:
    """The run is opened by the first call, so that its time does not pass while the client sits idle."""

    def __init__(self, client: AsyncClient, profile: str, **opening: Unpack[RunFields]) -> None:
        self._client, self._profile, self._opening = client, profile, opening
        self._run: AsyncRun | None = None
        self._opened = asyncio.Lock()
        # A retry has a new request id, so a write that may have happened is known again by its name and arguments.
        self._in_doubt: dict[str, str] = {}

    async def ask(self, name: str, arguments: Json, effect: str | None, wait: float) -> Permit:
        wait_until, call_digest = monotonic() + wait, digest(name, arguments)
        operation = self._in_doubt.get(call_digest) or uuid.uuid4().hex
        async with self._opened:
            run = self._run = self._run or await self._client.run(self._profile, **self._opening)

        async def ask(changes: Json) -> Permit:
            left, edited = max(wait_until - monotonic(), 0), merged(arguments, changes)
            action = await run.ask(name, wait=left, effect=effect, arguments=edited, operation=operation)
            return Permit(action, call_digest, operation, action.timeout, monotonic() + run.remaining, changes)

        try:
            return await following_edits(ask)
        except RunStopped as stop:
            try:
                await run.wait_for_grant(timeout=0)
            except ApprovalsError:
                raise stop from None
        return await following_edits(ask)

    async def time_left(self) -> float:
        return (await self._run.refresh()).remaining if self._run else 0

    async def settle(self, permit: Permit, outcome: str, result: Json | None) -> None:
        """Whether a failed call was a read is the policy's word, which only the settlement's reply tells."""
        if outcome == "unknown":
            self._in_doubt[permit.call_digest] = permit.operation
        content = result and {name: value for name, value in result.items() if name != "_meta"}
        seen = result and digest(permit.call_digest, content)
        settled = await self._client.settle(permit.action.id, outcome, result_digest=seen or None)
        was_read = settled["action"]["effect"] == "read"
        if outcome == "succeeded" or was_read:
            self._in_doubt.pop(permit.call_digest, None)
        if outcome == "unknown" and was_read:
            await self._client.settle(permit.action.id, "failed")

    async def close(self) -> None:
        """A named task's run stays open, so that the proxy's next start meets the same budget."""
        if self._run and not self._opening.get("task_id"):
            with suppress(ApprovalsError):
                await self._run.__aexit__(None, None, None)
        await self._client.close()
