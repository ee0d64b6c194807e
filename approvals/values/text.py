"""Text made safe to show: hidden characters spelled out, and long text cut short."""

import re

_UNPRINTABLE_BLANKS = "\u034f\u115f\u1160\u3164\uffa0"

_NOT_PLAIN = re.compile(r"[^ -~\n\t]")
_JOINED = r"[\u0620-\u0dff\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]"
_JOINER = re.compile(rf"(?<={_JOINED})[\u200c\u200d](?={_JOINED})")


def visible(text: str) -> str:
    """Control, zero-width and direction-changing characters as escapes. Line feeds and tabs stay."""
    return _NOT_PLAIN.sub(_spell_out, text)


def _spell_out(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and character not in _UNPRINTABLE_BLANKS:
        return character
    return character.encode("unicode_escape").decode()


def visible_prose(text: str) -> str:
    """As `visible`, but keeps the joiners that hold together an emoji, or a Persian or Indic word."""
    return _NOT_PLAIN.sub(lambda found: found[0] if _JOINER.match(text, found.start()) else _spell_out(found), text)


def visible_line(text: str) -> str:
    """As `visible`, for places where a line break could pass for our own words."""
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def inert_name(name: str, length: int = 60) -> str:
    """An agent's word for a subject line or a push notification, where nothing can be escaped."""
    return shorten(re.sub(r"[^\w -]", "_", name), length)
