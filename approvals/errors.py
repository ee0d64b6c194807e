"""The two ways in which the server says no: to one request, or to starting at all."""

from functools import partial


class Refusal(Exception):
    """A request that is turned down, with a stable code and words fit to show to whoever made it.

    A verb raises it before its first write, apart from what it writes inside `tx.kept_if_refused()`.
    """

    status = 400

    def __init__(self, code: str, message: str, *, fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fields = fields or {}

    def __reduce__(self) -> tuple[object, ...]:
        """It may be raised in a helper process."""
        return partial(type(self), fields=self.fields), (self.code, self.message)


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class MethodNotAllowed(Refusal):
    status = 405


class TooSlow(Refusal):
    status = 408


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class TooMany(Refusal):
    status = 429


class RateLimited(Refusal):
    """Unlike a daily limit, it is over within a second."""

    status = 429


class HeadersTooLarge(Refusal):
    status = 431


class CallerGone(Refusal):
    """Nobody will read it. It ends a request whose work was left undone because its caller hung up."""

    def __init__(self) -> None:
        super().__init__("caller_left", "The caller hung up.")


class ServerFault(Refusal):
    status = 500


class Unavailable(Refusal):
    status = 503


class ShuttingDown(Unavailable):
    def __init__(self) -> None:
        super().__init__("shutting_down", "The server is stopping. Try again shortly.")


class SetupError(Exception):
    """A fault in the settings, policy, secret or database, in one line that says how to mend it."""
