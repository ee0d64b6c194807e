"""Where the service is, who is asking, and how patient to be."""

import math
import os
import re
from collections.abc import Callable
from time import monotonic
from typing import TypedDict
from urllib.parse import urlsplit

from approvals.client.errors import ApprovalsError
from approvals.client.fields import Json

DEFAULT_URL = "http://127.0.0.1:8470"


class Options(TypedDict, total=False):
    timeout: float
    retry_for: float
    persist_for: float
    on_pending: Callable[[Json], object] | None


class Settings:
    def __init__(
        self,
        url: str | None,
        token: str | None,
        *,
        timeout: float = 5,
        retry_for: float = 10,
        persist_for: float = 60,
        on_pending: Callable[[Json], object] | None = None,
    ) -> None:
        check_seconds(timeout=timeout, retry_for=retry_for, persist_for=persist_for)
        if not (timeout > 0 and retry_for >= 0 and persist_for >= 0):
            raise ApprovalsError("timeout must be above zero seconds, and retry_for and persist_for zero or more.")
        self.url = _checked_url(url or os.environ.get("APPROVALS_URL") or DEFAULT_URL)
        self.token = _checked_token(os.environ.get("APPROVALS_TOKEN", "") if token is None else token)
        self.timeout = timeout
        self.retry_for = retry_for
        self.persist_for = persist_for
        self.on_pending = on_pending

    @property
    def token_run_id(self) -> str | None:
        """The one run that the token is good for, if it is a run token."""
        return f"run_{self.token.split('_')[1]}" if self.token.startswith("apr_") else None


def check_seconds(**lengths: object) -> None:
    for name, value in lengths.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
            raise ApprovalsError(f"{name} must be a number of seconds, such as 5 or 0.5, not {value!r}.")


def moment_after(name: str, seconds: float | None) -> float:
    """On the monotonic clock. None is never."""
    if seconds is None:
        return math.inf
    check_seconds(**{name: seconds})
    return monotonic() + seconds


def _checked_url(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s@?#]", url):
        raise ApprovalsError(f"The service's address (APPROVALS_URL) must look like {DEFAULT_URL}, with no password.")
    return url


def _checked_token(token: str) -> str:
    token = token.strip()
    if not token:
        raise ApprovalsError("No token: set APPROVALS_TOKEN. `approvals keys create NAME` makes one for an agent.")
    if not re.fullmatch("[!-~]+", token):
        raise ApprovalsError("The token has a space or another character that no token has. Copy it again.")
    return token
