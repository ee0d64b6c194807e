"""A strict local stand-in for Slack, written from its documentation. Start at `FakeSlack`."""

from .blocks import check_blocks, check_view
from .person import Person
from .server import FakeSlack
from .text import Live, live_parts, plain_text
from .transports import Ack, NotAcknowledged
from .workspace import Limit, Message, View

__all__ = [
    "Ack",
    "FakeSlack",
    "Limit",
    "Live",
    "Message",
    "NotAcknowledged",
    "Person",
    "View",
    "check_blocks",
    "check_view",
    "live_parts",
    "plain_text",
]
