"""The lines of an export, in the order in which they come. Bytes are written as base64."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Details = dict[str, Any]
# Numbers are bounded, so that each fits a date and an integer in SQLite.
Whole = Annotated[int, Meta(ge=0, lt=2**47)]


class _Record(Struct, tag_field="type", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class FormerKey(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A key that has been replaced, with the number and hash of the last checkpoint that it signed."""

    public_key: str
    checkpoint: Whole
    hash: bytes


class Start(_Record, tag="export"):
    format: Literal[1]
    at_ms: Whole
    public_key: str
    details: bool
    former_keys: list[FormerKey] = []


class Head(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """How far a chain had got."""

    chain: str
    events: Whole
    hash: bytes


class Checkpoint(_Record, tag="checkpoint"):
    """Signs the heads that have moved since the checkpoint before it, and through `previous` all the others."""

    number: Whole
    at_ms: Whole
    previous: bytes
    heads_hash: bytes
    public_key: str
    signature: bytes
    heads: list[Head] | None = None


class ChainStart(_Record, tag="chain"):
    position: Whole
    chain: str
    events: Whole
    hash: bytes


class Event(_Record, tag="event"):
    chain: str
    number: Whole
    at_ms: Whole
    kind: str
    sealed: bytes
    hash: bytes
    details: Details | None = None
    details_hash: bytes | None = None


class End(_Record, tag="end"):
    chains: Whole
    signature: bytes


Record = Start | Checkpoint | ChainStart | Event | End
