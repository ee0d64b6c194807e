"""Conditions for searching, which mean the same on SQLite and PostgreSQL."""

from functools import reduce
from typing import Annotated, Any

from pydantic import StringConstraints
from sqlalchemy import ColumnElement, Text, and_, func, or_, true

SearchText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


def has_words(text: str | None, *columns: Any) -> ColumnElement[bool]:
    """Each word of the text is somewhere in the columns, in any case."""
    parts: list[ColumnElement[Any]] = [func.coalesce(column, "", type_=Text) for column in columns]
    haystack = reduce(lambda left, right: left + " " + right, parts)
    return and_(true(), *(_has_word(haystack, word) for word in (text or "").split()))


def _has_word(haystack: Any, word: str) -> ColumnElement[bool]:
    # SQLite folds the case of ASCII letters alone.
    spellings = [word] if word.isascii() else sorted({word, word.lower(), word.upper(), word.capitalize()})
    return or_(*(haystack.icontains(spelling, autoescape=True) for spelling in spellings))
