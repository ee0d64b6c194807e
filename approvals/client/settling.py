"""An allowed action, and telling the service how it went."""

from typing import Unpack

from approvals.client.api import Api, Request, log, route
from approvals.client.errors import ApprovalsError, Unsettled
from approvals.client.fields import Json, SettleFields, stated
from approvals.client.state import RunState, is_run


def is_read(asked: Json) -> bool:
    declared = asked.get("kind") in ("model", "poll") or asked.get("effect") == "read"
    return declared and (
        asked.get("kind") == "model" or asked.get("method", "GET").upper() in ("GET", "HEAD", "OPTIONS")
    )


async def settle(api: Api, action_id: str, settlement: Json, patience: float | None = None) -> Json:
    try:
        request = Request("POST", route("actions", action_id, "settle"), settlement, lambda got: is_run(got.get("run")))
    except ValueError as error:
        raise _unsettled(action_id, settlement, error) from error
    try:
        return await api.call(request, patience=api.settings.persist_for if patience is None else patience)
    except ApprovalsError as error:
        raise _unsettled(action_id, settlement, error) from error
    except GeneratorExit:
        raise
    except BaseException:
        await api.clean_up(api.call(request, patience=0), f"settle {action_id}")
        raise


def _unsettled(action_id: str, settlement: Json, cause: Exception) -> Unsettled:
    message = (
        f"Action {action_id} ended as {settlement['outcome']}, but that was not recorded; do not repeat it. {cause}"
    )
    return Unsettled(message, action_id, settlement)


class AsyncAction:
    """Permission to do one thing once, within `timeout` seconds."""

    def __init__(self, api: Api, state: RunState, action_id: str, timeout: float, read: bool) -> None:
        self.id = action_id
        self.timeout = timeout
        self.settled = False
        self._api = api
        self._state = state
        self._read = read

    async def settle(self, outcome: str = "succeeded", **fields: Unpack[SettleFields]) -> None:
        """Records the outcome and the real cost. Raises `Unsettled` if it has to give up."""
        await self._settle({"outcome": outcome, **stated(fields)})

    async def end(self, error: BaseException | None = None) -> None:
        """What leaving the action's block does: settles it, unless that was done. Never raises over `error`."""
        if self.settled:
            return
        if error is None:
            await self.settle()
            return
        try:
            # A write that raised may still have happened. Someone who interrupts is not kept waiting for retries.
            outcome = "failed" if self._read else "unknown"
            await self._settle({"outcome": outcome}, None if isinstance(error, Exception) else 0)
        except Unsettled as failure:
            log.warning("%s", failure)
            error.add_note(str(failure))

    async def _settle(self, settlement: Json, patience: float | None = None) -> None:
        self.settled = True  # Even if it is not delivered: a vaguer settlement must not follow it.
        self._state.update((await settle(self._api, self.id, settlement, patience))["run"])
