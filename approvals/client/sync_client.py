"""The client for sync code."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

from approvals.client.async_client import AsyncClient
from approvals.client.fields import Json, RunFields, SettleFields
from approvals.client.run import Run
from approvals.client.settings import Options
from approvals.client.transport import block_on


class Client:
    """Talks to the service at `url` (APPROVALS_URL) with `token` (APPROVALS_TOKEN). Threads may share one.

    The token is an agent key or a run token. No redirect is followed, and proxy variables are ignored.

    Options:
        timeout: Seconds for one attempt at a request, on top of any waiting that it asks for (5).
        retry_for: Seconds for which a lost connection, a 408, 429 or 5xx, or a garbled reply is retried (10).
        persist_for: The same, for settlements and `wait_for_grant` (60).
        on_pending: Called once with each card that an action waits on. By default the card's URL is logged.

    A call to a service that is down ends within `retry_for`, or `persist_for`, plus `timeout`. Only a wait for a card
    goes on, until its `wait` or the run's deadline. If the client gives up on a request that the service had allowed,
    the action does not run and its reservation stays held.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **options: Unpack[Options]) -> None:
        self._core = AsyncClient(url, token, **options)
        self._core._api = self._core._api.twin
        self.url = self._core.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, profile: str = "default", **fields: Unpack[RunFields]) -> Run:
        """Opens a run, or meets the task's latest one, even if stopped. With a run token, attaches to that run.

        A run that is already open keeps its limits. Asking for lower ones logs a warning or, with a run token, raises.

        Leaving its block finishes the run as `completed`, which cancels its cards; after an exception, as
        `unhandled_error`; after Ctrl-C or a cancellation, as `cancelled`. A run with a `task_id` instead stays live
        after any exception, or while it has a card to claim. So does a parked job's, and one that was attached to.
        """
        return Run(block_on(self._core.run(profile, **fields).open()))

    def attach(self, run_id: str | None = None) -> Run:
        """A run that someone else opened and will finish; by default, the run token's own."""
        return Run(block_on(self._core.attach(run_id)))

    def settle(self, action_id: str, outcome: str = "succeeded", **fields: Unpack[SettleFields]) -> Json:
        """Settles an action by its id, from any process. Raises `Unsettled` if it has to give up."""
        return block_on(self._core.settle(action_id, outcome, **fields))

    def withdraw(self, action_id: str) -> Json:
        """Cancels an action's card, or voids its unclaimed approval."""
        return block_on(self._core.withdraw(action_id))

    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, *, params: Mapping[str, Any] | None = None
    ) -> Json:
        """Any JSON request of the HTTP API, with this client's token and retries."""
        return block_on(self._core.request(method, path, body, params=params))

    def close(self) -> None:
        """Drops idle connections. The client stays usable."""
        block_on(self._core.close())
