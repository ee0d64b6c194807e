from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """The text of a warning or a fault says how to mend it."""

    level: Literal["ok", "warning", "fault"]
    subject: str
    text: str
