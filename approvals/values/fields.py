"""The field types shared by the policy file, API bodies and forms, and how their faults are worded."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationError,
)

from approvals.values.durations import parse_duration
from approvals.values.masking import mask_text
from approvals.values.money import parse_usd
from approvals.values.text import visible_line

MAX_COUNT = 10**12
_MOST_FAULTS = 50
_TYPED_COUNT = re.compile(r"\d{1,15}|[1-9]\d{0,2}(,\d{3}){1,4}", re.ASCII)

_FAULT_WORDS = {
    "extra_forbidden": "is not a known field",
    "missing": "is required",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "string_type": "must be text",
    "string_unicode": "must be UTF-8 text",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
}
_EASIER_PHRASES = {
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "have at least 1 character": "not be empty",
    " after validation": "",
}


class Input(BaseModel):
    """Anything that a user writes: an unknown field or a wrong type is refused, never guessed at."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class DescribedInput(Input):
    """Its fields' docstrings go into the OpenAPI document. Reading them slows start-up, so not every input does."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def _parse_count(value: object) -> object:
    if isinstance(value, str) and _TYPED_COUNT.fullmatch(value.strip()):
        return int(value.replace(",", ""))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fold(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def split_commas(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def _split_each(value: object) -> object:
    if isinstance(value, list) and all(isinstance(text, str) for text in value):
        # A text with no name in it stays, to be refused: leaving it out could mean a default.
        return [name for text in value for name in split_commas(text) or [""]]
    return value


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")


def built_from_texts(build: Callable[[list[str]], Any]) -> PlainValidator:
    """Validates a text or a list of texts into `build(texts)`."""

    def validate(value: object) -> Any:
        texts = _as_list(value)
        if not isinstance(texts, list) or not all(isinstance(text, str) and text.strip() for text in texts):
            raise ValueError("must be a list of texts, none of them empty")
        return build(texts)

    return PlainValidator(validate, json_schema_input_type=list[str])


AnyCase = BeforeValidator(_fold)
OneOrMany = BeforeValidator(_as_list)

Usd = Annotated[int, PlainValidator(parse_usd, json_schema_input_type=str | float)]
DurationMs = Annotated[int, PlainValidator(parse_duration, json_schema_input_type=str | float)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_parse_count)]
MAX_NAME_LENGTH = 256

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)]
LowerName = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=MAX_NAME_LENGTH)
]
LowerNames = Annotated[list[LowerName], BeforeValidator(_split_each)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000), AfterValidator(_unix_lines)]


def field_faults(error: ValidationError) -> dict[str, str]:
    """What is wrong with each field, by its dotted name. Values are left out: they may be secrets."""
    faults: dict[str, str] = {}
    for fault in error.errors(include_url=False, include_input=False, include_context=False)[:_MOST_FAULTS]:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        faults.setdefault(safe_name(path.removeprefix(".")), _reword(fault["type"], fault["msg"]))
    return faults


def _reword(kind: str, message: str) -> str:
    plain = re.sub(r"^(Input|String|List|Value|Dictionary) should", "must", message.removeprefix("Value error, "))
    for stiff, easy in _EASIER_PHRASES.items():
        plain = plain.replace(stiff, easy)
    return _FAULT_WORDS.get(kind, plain)


def safe_name(name: str) -> str:
    """A user's word, fit to be quoted in an error."""
    return visible_line(mask_text(name if len(name) <= 120 else name[:120] + "…"))


def describe_faults(faults: dict[str, str]) -> str:
    listed = [f"{name} {fault}".strip() for name, fault in list(faults.items())[:5]]
    more = len(faults) - 5 if len(faults) < _MOST_FAULTS else "many"
    return "; ".join(listed) + (f"; and {more} more" if len(faults) > 5 else "")
