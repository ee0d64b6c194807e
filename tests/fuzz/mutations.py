"""Seeded damage to valid input. FUZZ_SCALE multiplies the number of cases, and FUZZ_SEED picks other ones."""

import copy
import json
import os
from random import Random

import pytest

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))

# The limit that turns a hang into a failure.
unless_it_hangs = pytest.mark.timeout(120 * SCALE)

_PIECES = [
    *" \t\r\n\0\x1b\x7f\"'\\/<>@,;:.$%*?#&=+-_()[]{}!e09",
    *("\xa0", "\xad", "\xdf", "\u0130", "\u0663", "\xb2", "\u200b", "\u202e", "\u2028", "\u212a", "\u3002", "\uff0f"),
    *("\ufeff", "\ufdfa", "\ud800", "\U0001f600", "\U0010ffff"),
    *("..", "://", "::", "%00", "%2e", "%ff", "xn--", "0x", "e999", "1,000", "9" * 30, "nan", "inf", "null"),
]
_VALUES = [
    *(None, True, False, "", " ", "\0", "\ud800", "x" * 300, "x" * 5000, "unbounded", [], {}, [[]], [None], [{}]),
    *(0, -1, 1, 0.5, -0.0, 1e-320, 1e308, 10**8, 10**12, 2**31, 2**63, 10**400, float("nan"), float("inf")),
    json.loads("[" * 70 + "]" * 70),
]


class Mutator(Random):
    def __init__(self, name):
        super().__init__(f"{SEED}/{name}")

    def text(self, text):
        for _ in range(self.randint(1, 3)):
            start = self.randint(0, len(text))
            end = min(len(text), start + self.choice([0, 0, 1, 1, 2, 8]))
            old = text[start:end]
            new = self.choice(
                [self.choice(_PIECES), self.choice(_PIECES), "", old.swapcase(), old * self.randint(2, 40)]
            )
            text = text[:start] + new + text[end:]
        return text

    def pumped(self, text, length):
        """With one short stretch repeated up to `length`, which is what makes a careless parser quadratic."""
        text = self.text(text) if self.random() < 0.5 else text
        at = self.randint(0, len(text))
        stretch = (text[at : at + self.randint(1, 6)] if self.random() < 0.7 else "") or self.choice(_PIECES)
        return text[:at] + stretch * ((length - len(text)) // len(stretch)) + text[at:]

    def document(self, document):
        """A copy with a few of its parts removed, misspelt, swapped or given another type."""
        document = copy.deepcopy(document)
        for _ in range(self.choice([1, 1, 1, 2, 4])):
            if not (places := list(_places(document))):
                break
            holder, key = self.choice(places)
            value, (other_holder, other_key) = holder[key], self.choice(places)
            changes = [self.choice(_VALUES), self.choice(_VALUES), other_holder[other_key], [value], {"type": value}]
            changes += [self.text(value)] * 4 if isinstance(value, str) else []
            if self.random() < 0.1:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(self.choice(changes))
        return document

    def body(self, document):
        """A damaged document as JSON, which is now and then not JSON, or not UTF-8."""
        text = json.dumps(self.document(document))
        return self.text(text).encode(errors="surrogatepass") if self.random() < 0.1 else text.encode()


def _places(holder, depth=0):
    if isinstance(holder, dict | list) and depth < 12:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            yield from _places(holder[key], depth + 1)
