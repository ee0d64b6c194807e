"""The last thing that the service said about a run, shared by the run's sync and async faces."""

import os
import threading
from time import monotonic
from typing import Any

from approvals.client.fields import Json


def is_run(document: Any) -> bool:
    match document:
        case {"id": str(), "status": "granted" | "running" | "stopped"}:
            return isinstance(document.get("remaining_ms"), int | float | None)
    return False


class RunState:
    def __init__(self, document: Json, opened_with: Json | None, parent: "RunState | None" = None) -> None:
        self.opened_with = opened_with  # None for a run that someone else opened, and will finish.
        self.parent = parent
        # Children by the parent's id and their name: those left open for a card, and those of the adapters.
        self.waiting_children: dict[tuple[str, str], RunState] = {}
        self.sub_agents: dict[tuple[str, str], RunState] = {}
        # The calls, here or in a child, that have parked the job and not yet asked again.
        self.parked: set[object] = set()
        self.may_park = False
        self.opener_pid = os.getpid()
        self.token: str | None = None
        self._lock = threading.Lock()
        self._keep(document)

    def update(self, document: Json) -> None:
        """Parallel replies come in any order: a late one neither revives a run nor brings an old one back."""
        with self._lock:
            if document["id"] == self.document["id"] and self.document["status"] != "stopped":
                self._keep(document)

    def note_parked(self, call: object, *, is_parked: bool) -> None:
        (self.parked.add if is_parked else self.parked.discard)(call)
        if self.parent:
            self.parent.note_parked(call, is_parked=is_parked)

    def move_to(self, document: Json) -> None:
        with self._lock:
            self._keep(document)

    def _keep(self, document: Json) -> None:
        self.token = document.pop("token", self.token)
        self.document = document
        self.deadline = monotonic() + (document.get("remaining_ms") or 0) / 1000


class RunView:
    """What can be read from a run without asking the service."""

    _state: RunState

    @property
    def data(self) -> Json:
        """The run as the API last gave it, with `limits`, `used` and `spend`."""
        return self._state.document

    @property
    def id(self) -> str:
        return str(self.data["id"])

    @property
    def task_id(self) -> str:
        return str(self.data["task_id"])

    @property
    def token(self) -> str | None:
        """A token good for this run alone, to hand to a sandbox. None on an attached run."""
        return self._state.token

    @property
    def status(self) -> str:
        return str(self.data["status"])

    @property
    def stop_reason(self) -> str | None:
        return self.data.get("stop_reason")

    @property
    def mode(self) -> str:
        """`normal`, `reduced` or `essential`, as the budget runs down."""
        return str(self.data["mode"])

    @property
    def remaining(self) -> float:
        """Seconds to the deadline, counted on this process's monotonic clock."""
        return 0.0 if self.status == "stopped" else max(self._state.deadline - monotonic(), 0.0)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.stop_reason or self.status}>"
