"""The one kind of pattern that a policy has."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable


class Globs:
    """Shell-style patterns, matched against a whole text in any letter case."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(pattern.strip() for pattern in patterns)
        # Text pasted from a file's name on macOS has its accents as separate characters.
        spellings = dict.fromkeys(one for text in self.patterns for one in (text, unicodedata.normalize("NFC", text)))
        either = "|".join(fnmatch.translate(pattern.lower()) for pattern in spellings)
        self._regex = re.compile(either or "(?!)")

    def match(self, text: str) -> bool:
        # Not IGNORECASE, under which a dotless i would pass for an i.
        return self._regex.match(text.lower()) is not None
