"""What the client raises. `str(error)` says what to do next, in words fit for a model or a person."""

from typing import Any


class ApprovalsError(Exception):
    """The base of every error here."""


class Unavailable(ApprovalsError):
    """The service gave no usable answer in time, so nothing was allowed."""


class ApiError(ApprovalsError):
    """The service refused the request itself: a bad token, an unknown id, an invalid field."""

    def __init__(self, message: str, status: int = 0, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Denied(ApprovalsError):
    """One action was refused. The run goes on.

    `in_doubt` says that an earlier attempt at the write may have taken effect. `held_by_card` says that a `held` action
    waits for a person.
    """

    def __init__(
        self,
        message: str,
        reason: str = "denied",
        *,
        action_id: str | None = None,
        comment: str | None = None,
        retry_after: float | None = None,
        reference: str | None = None,
        held_by_card: bool = False,
        in_doubt: bool = False,
        arguments: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.action_id = action_id
        self.comment = comment
        self.retry_after = retry_after
        self.reference = reference
        self.held_by_card = held_by_card
        self.in_doubt = in_doubt
        self.arguments = arguments or {}


class AlreadyDone(Denied):
    """This write has already succeeded in this task; `reference` is what it was settled with."""


class Edited(Denied):
    """A person approved it only with the changes in `arguments`. Asking again with exactly those is allowed, once."""


class Pending(ApprovalsError):
    """Nobody answered within `wait`. The card stays open, and asking for the same action again claims its answer."""

    def __init__(self, message: str, action_id: str = "", card: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.action_id = action_id
        self.card = card or {}


class RunStopped(ApprovalsError):
    """The run has ended and allows nothing more. `handoff` is None if it could not be fetched.

    `comment` is the reason that a person gave for declining to grant a fresh run. `may_go_on` says that one is on
    offer, or has been granted.
    """

    def __init__(
        self,
        message: str,
        reason: str = "",
        run_id: str = "",
        handoff: dict[str, Any] | None = None,
        comment: str | None = None,
        may_go_on: bool = False,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.run_id = run_id
        self.handoff = handoff
        self.may_go_on = may_go_on
        self.comment = comment


class ChildStopped(RunStopped):
    """A child run has ended, and the run that it is within goes on."""


class Unsettled(ApprovalsError):
    """The action was allowed and may have happened, but its settlement was not recorded. Do not run it again.

    `client.settle(error.action_id, **error.settlement)` sends it later. `result` is what a wrapped function returned.
    """

    def __init__(self, message: str, action_id: str = "", settlement: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.action_id = action_id
        self.settlement = settlement or {}
        self.result: Any = None
