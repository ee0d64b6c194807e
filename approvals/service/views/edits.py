"""A person's changes to a card's arguments: as a document, in words, and as the fields of a form."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec import Struct

from approvals.service.masking import has_mask
from approvals.store.tables.question import CardAction
from approvals.values.changes import Path, dotted, is_same, number_in, pairs
from approvals.values.money import parse_cents, parse_usd
from approvals.values.packed_json import unpacked
from approvals.values.text import shorten, visible, visible_line

# A form has so many fields and characters at the most. Whatever is left out stays as it is.
_MOST_FIELDS = 50
_MOST_CHARACTERS = 20_000
_CHANGES_SHOWN = 5
_LINE_LENGTH = 40
_AMOUNT = r"\d{1,9}(?:,\d{3}){0,3}(?:\.\d{1,2})?"
_DOLLARS = re.compile(rf"\$ ?({_AMOUNT})|(?<![\w.,])({_AMOUNT}) ?(?:\$|usd\b|dollars?\b)", re.IGNORECASE)
_BARE_NUMBER = re.compile(rf"(?<![\w#.,:/-]){_AMOUNT}(?![\w:/-])")
_A_PART = re.compile(r"\b(?:half|partial|partly)\b|%", re.IGNORECASE)


class EditView(Struct):
    """The card shows the action as changed. `before` has what the agent had sent in place of each of `arguments`."""

    arguments: dict[str, Any]
    before: dict[str, Any]


def changes_in_words(edit: EditView) -> str:
    """Such as `amount from 300 to 50`."""

    def shown(value: Any) -> str:
        return shorten(json.dumps(value, ensure_ascii=False), 120)

    changed = [pair for pair in pairs(edit.before, edit.arguments) if not is_same(*pair[1:])]
    words = [
        f"{shorten(dotted(path), 60)} from {shown(old)} to {shown(new)}" for path, old, new in changed[:_CHANGES_SHOWN]
    ]
    more = len(changed) - len(words)
    return visible_line("; ".join(words + [f"and {more:,} more"] * bool(more)))


def names_another_amount(action: CardAction, comment: str, *, in_dollars: bool = False) -> bool:
    """Whether a comment reads as if it changed the payout, which no comment does."""
    if not action.payout_usd:
        return False
    payout = Decimal(action.payout_usd)
    if any(number_in(before or after) != payout for before, after in _DOLLARS.findall(comment)):
        return True
    smaller = (0 < (number_in(text) or 0) < payout for text in _BARE_NUMBER.findall(comment))
    return not in_dollars and (any(smaller) or bool(_A_PART.search(comment)))


@dataclass(frozen=True, slots=True)
class EditField:
    name: str
    path: Path
    # As the form shows it. A list of texts has one on each line.
    text: str
    is_list: bool
    is_number: bool
    hint: str | None

    @property
    def label(self) -> str:
        return visible_line(shorten(dotted(self.path), 100)).strip() or "(no name)"

    @property
    def rows(self) -> int:
        """More than one if it needs a box."""
        return min(12, self.is_list + sum(1 + len(line) // _LINE_LENGTH for line in self.text.split("\n")))


def edit_fields(action: CardAction) -> list[EditField]:
    """One for each value that can be changed, which a masked one cannot."""
    fields: list[EditField] = []
    room = _MOST_CHARACTERS
    for path, value in islice(_values(unpacked(action.arguments), ()), _MOST_FIELDS):
        is_list, text = isinstance(value, list), _as_text(value)
        if len(text) <= room and not has_mask([path, value]):
            room -= len(text)
            is_number = type(value) in (int, float) and value >= 0
            in_cents = "In cents, or with a $ in dollars." if _is_cents(action, value) else None
            hint = "One on each line." if is_list else in_cents
            fields.append(EditField(f"value-{len(fields)}", path, visible(text), is_list, is_number, hint))
    return fields


def typed_changes(fields: Sequence[EditField], typed: Mapping[str, object]) -> dict[str, Any]:
    """The fields that differ from what was shown. Forms change line ends, and phones add spaces."""
    changes: dict[str, Any] = {}
    for field in fields:
        text = str(typed.get(field.name, field.text) or "").replace("\r\n", "\n")
        if text.strip() != field.text.strip():
            place = changes
            for name in field.path[:-1]:
                place = place.setdefault(str(name), {})
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            place[str(field.path[-1])] = lines if field.is_list else text if "\n" in field.text else text.strip()
    return changes


def faults_by_field(fields: Sequence[EditField], faults: Mapping[str, str]) -> dict[str, str]:
    names = {f"arguments.{dotted(field.path)}": field.name for field in fields}
    return {names.get(name, name): fault for name, fault in faults.items()}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(value)
    return value or "" if isinstance(value, str | None) else json.dumps(value)


def _values(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    is_lines = isinstance(value, list) and all(
        isinstance(one, str) and one and one == " ".join(one.split()) for one in value
    )
    if isinstance(value, dict | list) and not is_lines:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(item, (*path, name))
    elif path:
        yield path, value


def _is_cents(action: CardAction, value: Any) -> bool:
    with suppress(ValueError):
        return bool(action.payout_usd) and parse_cents(value) == parse_usd(action.payout_usd)
    return False
