"""The model's own words before a tool call, as the justification on that call's card."""

import re

_MOST_CHARACTERS = 2000
# The service refuses text that it cannot store, and a model's stray character must not stop the call.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def as_justification(words: str | None) -> str | None:
    text = _UNSTORABLE.sub("\ufffd", (words or "").strip()[: _MOST_CHARACTERS + 1])
    if len(text) > _MOST_CHARACTERS:
        # The cut word is dropped: half of a secret would not be recognised, and so would not be masked.
        text = text.rstrip("".join(map(chr, range(33, 127))))[:_MOST_CHARACTERS] + "…"
    return text or None
