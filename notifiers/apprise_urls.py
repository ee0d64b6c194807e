"""The Apprise library, set up so that its URLs, which hold tokens, reach no log and no message of ours."""

import logging
import re
from contextvars import ContextVar

from apprise import Apprise, AppriseAsset, NotifyFormat

from .notifier import TIMEOUT_SECONDS

# A context variable, because Apprise sends on threads of its own and copies the context to them.
_sending: ContextVar[bool] = ContextVar("sending_through_apprise", default=False)

# Apprise's warnings quote URLs, and so does urllib3's about a malformed answer.
logging.getLogger("apprise").propagate = False
for _name in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(lambda _: not _sending.get())

_ASSET = AppriseAsset(app_id="Approvals", app_desc="Approvals", http_redirects=False, service_timeout=TIMEOUT_SECONDS)


def service_name(url: str) -> str | None:
    """Such as Discord. None if Apprise cannot use the URL."""
    service = Apprise.instantiate(url, asset=_ASSET)
    return None if service is None else str(service.service_name)


async def send_text(url: str, text: str) -> str | None:
    """Returns what went wrong, if anything did."""
    token = _sending.set(True)
    try:
        result = await Apprise(url, asset=_ASSET).async_notify(text, body_format=NotifyFormat.TEXT)
    finally:
        _sending.reset(token)
    if result:
        return None
    status = re.search(r"error=([1-5]\d\d)\b", " ".join(entry.message for entry in result.logs()))
    return f"answered {status[1]}" if status else "could not be reached, or refused the message"
