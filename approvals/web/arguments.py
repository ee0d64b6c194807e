"""A card's arguments laid out for reading. Nothing is ever shortened."""

import json
import re
from dataclasses import dataclass

from approvals.service.views.action_parts import action_parts
from approvals.service.views.cards import CardView
from approvals.service.views.file_edits import Hunk
from approvals.service.views.wording import action_facts, arguments_text

_MOST_ROWS = 100
_MOST_MARKS = 50
# A diff takes a few elements a line, so a longer one is shown as text.
_MOST_DIFF_LINES = 5000
# About what fits on a phone's screen.
_LINE_LENGTH, _MOST_LINES = 40, 24


@dataclass(frozen=True, slots=True)
class Argument:
    name: str | None
    text: str
    # Text is shown with its own line breaks, inside quotes. Anything else is JSON.
    is_text: bool = False
    marks: tuple[str, ...] = ()

    @property
    def parts(self) -> list[tuple[str, bool]]:
        """The whole text in pieces, each with whether it is highlighted as a reason for the card."""
        if not self.marks:
            return [(self.text, False)]
        either = "|".join(map(re.escape, sorted(self.marks, key=len, reverse=True)))
        pieces = re.split(f"({either})", self.text, maxsplit=_MOST_MARKS)
        return [(piece, index % 2 == 1) for index, piece in enumerate(pieces)]


@dataclass(frozen=True, slots=True)
class Arguments:
    command: Argument | None
    rows: list[Argument]
    hunks: list[Hunk]
    # Long arguments put the Approve button after them, instead of floating it over the page.
    long: bool
    # For wordy arguments, a narrow screen puts each value under its name.
    wordy: bool


def lay_out_arguments(card: CardView) -> Arguments:
    parts = action_parts(card.action)
    arguments, hunks = {} if parts.rest is None else parts.rest, parts.hunks
    changes = [text for hunk in hunks for text in (hunk.heading, *(line for _, line in hunk.lines))]
    marks = tuple(why.marked for why in card.why if why.marked)
    if isinstance(arguments, dict) and len(arguments) <= _MOST_ROWS and len(changes) <= _MOST_DIFF_LINES:
        rows = [_argument(name, value, marks) for name, value in arguments.items()]
    else:
        rows, hunks = [Argument(None, text)] if (text := arguments_text(card)) else [], []
    command = Argument(None, parts.command, marks=marks) if parts.command else None
    texts = [
        parts.command or "",
        *action_facts(card).values(),
        *((row.name or "") + row.text for row in rows),
        *changes,
    ]
    lines = sum(1 + text.count("\n") + len(text) // _LINE_LENGTH for text in texts)
    wordy = any(len(row.text) > _LINE_LENGTH // 2 for row in rows)
    return Arguments(command, rows, hunks, long=lines > _MOST_LINES, wordy=wordy)


def _argument(name: str, value: object, marks: tuple[str, ...]) -> Argument:
    if isinstance(value, str):
        return Argument(name, value, is_text=True, marks=marks)
    in_a_line = json.dumps(value, ensure_ascii=False)
    fits = len(in_a_line) <= 2 * _LINE_LENGTH
    return Argument(name, in_a_line if fits else json.dumps(value, ensure_ascii=False, indent=2))
