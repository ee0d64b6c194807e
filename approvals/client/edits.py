"""Following a person's edit: asking again with the changed arguments, and giving those to the call in its own types."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID

from approvals.client.arguments import jsonable
from approvals.client.errors import Edited
from approvals.client.fields import Json
from approvals.values.changes import is_same, merged

T = TypeVar("T")

# An edited call can get a card of its own and be edited in turn. Two calls can even be edited into each other.
_MOST_EDITS = 4


class CannotEdit(Exception):
    """The call cannot be made with these changes. Its text says why, and quotes no value."""


async def following_edits(ask: Callable[[Json], Awaitable[T]]) -> T:
    """Calls `ask` with no changes, and then with a person's. If it cannot apply them, their `Edited` is raised."""
    try:
        return await ask({})
    except Edited as first:
        edit, changes = first, first.arguments
    for _ in range(_MOST_EDITS):
        if not edit.arguments:
            break
        try:
            return await ask(changes)
        except Edited as another:
            edit, changes = another, merged(changes, another.arguments)
        except CannotEdit as fault:
            edit.args = (f"{edit} The changes could not be made automatically: {fault}.",)
            break
    raise edit


def with_changes(arguments: Json, changes: Json) -> Json:
    """A copy in which each changed value has the type of the one that it replaces."""
    changed = dict(arguments)
    for name, change in changes.items():
        try:
            changed[name] = _like(arguments[name], merged(jsonable(arguments[name]), change))
        except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError):
            raise CannotEdit(f"the new {name} does not fit its type") from None
    return changed


def _like(old: Any, new: Any) -> Any:
    """The reverse of `jsonable`, as far as the old value shows the way."""
    if is_same(jsonable(old), new):
        return old
    if old is None or new is None:
        return new
    match old, new:
        case Enum() | PurePath() | UUID(), _:
            return type(old)(new)
        case Decimal(), _ if Decimal(str(new)).is_finite():
            return Decimal(str(new))
        case date() | time(), str():
            return type(old).fromisoformat(new)
        case str() | int() | float(), str() | int() | float():
            return new
        case list() | tuple() | Set(), list():
            return _items_like(old, new)
        case Mapping(), dict():
            return _mapping_like(old, new)
        case _, dict() if dataclasses.is_dataclass(old) and not isinstance(old, type):
            return dataclasses.replace(old, **_changed_fields(old, new))
        case _, dict() if hasattr(old, "model_validate"):
            fields = _changed_fields(old, new)
            valid = old.model_validate(dict(old) | fields, by_name=True)
            # The other fields are kept, since a validator may have converted them a second time.
            return old.model_copy(update={name: getattr(valid, name) for name in fields})
    raise TypeError


def _items_like(old: Any, new: list[Any]) -> Any:
    """An item that is kept stays the same object, wherever it has moved to."""
    olds = list(old)
    kept = {repr(jsonable(item)): item for item in olds}
    items = [
        kept[repr(item)] if repr(item) in kept else _like(olds[min(place, len(olds) - 1)] if olds else None, item)
        for place, item in enumerate(new)
    ]
    return old._make(items) if hasattr(old, "_make") else type(old)(items)


def _mapping_like(old: Mapping[Any, Any], new: Json) -> Mapping[Any, Any]:
    keys = dict(zip(jsonable(dict.fromkeys(old)), old, strict=True))
    changed = copy.copy(old) if isinstance(old, dict) else {}
    changed.clear()
    changed.update({keys.get(name, name): _like(old.get(keys.get(name, name)), item) for name, item in new.items()})
    return changed


def _changed_fields(old: Any, new: Json) -> Json:
    was = jsonable(old)
    if new.keys() != was.keys():
        raise TypeError
    return {name: _like(getattr(old, name), item) for name, item in new.items() if not is_same(was[name], item)}
