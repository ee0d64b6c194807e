"""Agent text made safe to keep and to show: secrets masked, hidden characters spelled out."""

import re
from typing import Any

MASK = "[masked]"

_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|access|private|secret|signing|account)[_-]?key"
    r"|token|authorization|cookie|credentials?|signature)"
)
_SECRET_NAME = re.compile(
    rf"(?:{_SECRET_WORD}s?|(?<![a-z])(?:pwd|pass|auth|cvv|cvc))(?:[_-]?value)?$",
    re.IGNORECASE,
)
# A value ends where shell syntax could begin, so that a mask never hides a command from the approver.
_VALUE = r"[\w.~+/=%:@!*^-]++"
_SECRET = re.compile(
    r"(?P<block>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[A-Za-z0-9+/=\r\n]|\\n)++"
    r"|(?P<url>://[^\s/:@]*+:)[^\s/;|&`$]+(?=@)"
    r"|(?P<user>://)[\w-]{20,}+(?=@)"
    r"|(?P<hook>hooks\.slack\.com/services/)[\w/]++"
    rf"|(?i:(?P<header>authorization[\"']?\s?[:=]\s?[\"']?(?:bearer|basic|token) ){_VALUE})"
    r"|(?i:(?P<bearer>\bbearer )[\w.~+/=-]{8,}+)"
    rf"|(?i:(?P<flag>--[a-z-]{{0,30}}{_SECRET_WORD} |(?<!\S)(?:-u|--user) [\w.@-]++:)(?!-){_VALUE})"
    rf"|(?i:(?P<named>(?:{_SECRET_WORD}|[?&](?:key|sig|auth))\\?[\"']? ?[=:] ?\\?[\"']?){_VALUE})"
    r"|(?<![\w-])(?:(?:sk|rk|xox[a-z]|xapp|glpat)-|(?:sk|rk)_(?:live|test)_|(?:gh[pousr]|github_pat|whsec|ap[kurl])_)"
    r"[\w-]{10,}+"
    r"|(?<![\w-])(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}+|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)",
    re.ASCII,
)
_UNPRINTABLE_BLANKS = "\u034f\u115f\u1160\u3164\uffa0"
_NOT_PLAIN = re.compile(r"[^ -~\n\t]")


def mask_text(text: str) -> str:
    return _SECRET.sub(lambda found: (found[found.lastgroup] if found.lastgroup else "") + MASK, text)


def mask_optional(text: str | None) -> str | None:
    return text and mask_text(text)


def mask(value: Any, name: str = "") -> Any:
    """A JSON value with its secrets masked, known by their shape or by the name that they stand under."""
    if isinstance(value, dict):
        return _mask_object(value)
    if isinstance(value, list):
        return [mask(item, name) for item in value]
    # `max_tokens: 500` is a count, and an approver needs it.
    counted = not isinstance(value, str) and name.lower().endswith("tokens")
    if value not in (None, True, False, "") and not counted and _SECRET_NAME.search(name[-40:]):
        return MASK
    return mask_text(value) if isinstance(value, str) else value


def _mask_object(fields: dict[str, Any]) -> dict[str, Any]:
    masked: dict[str, Any] = {}
    # Headers and environments often come as {"name": ..., "value": ...}.
    label = fields.get("name", fields.get("key"))
    for position, (name, value) in enumerate(fields.items()):
        shown = mask_text(name)
        while shown in masked or (shown != name and shown in fields):
            shown = f"{shown} ({position})"
        masked[shown] = mask(value, label if name == "value" and isinstance(label, str) else name)
    return masked


def visible(text: str) -> str:
    """Control, zero-width and direction-changing characters as escapes. Line feeds and tabs stay."""
    return _NOT_PLAIN.sub(_spell_out, text)


def _spell_out(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and character not in _UNPRINTABLE_BLANKS:
        return character
    return character.encode("unicode_escape").decode()


def visible_line(text: str) -> str:
    """As `visible`, for places where a line break could pass for our own words."""
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")
