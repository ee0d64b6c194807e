"""The column types of every table. Times are milliseconds since 1970 UTC; money is billionths of a dollar."""

from typing import Annotated, Any

from pydantic import ConfigDict
from sqlalchemy import BigInteger, Index, Text, text
from sqlmodel import Field, SQLModel


class JsonText(Text):
    """A value kept as JSON, and read back as the type that its field is annotated with."""


class PackedJsonText(JsonText):
    """A value above `PACKED_ABOVE` characters is read back as `Packed`, for whoever needs it to unpack."""


PACKED_ABOVE = 64 * 1024


# Ids are compared by range, which needs the same order on every database.
_BYTEWISE: Any = Text().with_variant(Text(collation="C"), "postgresql")

Id = Annotated[str, Field(sa_type=_BYTEWISE, primary_key=True)]
Ref = Annotated[str, Field(sa_type=_BYTEWISE)]
OptionalRef = Annotated[str | None, Field(sa_type=_BYTEWISE)]
# A plain `int` would be 32 bits on PostgreSQL.
Int = Annotated[int, Field(sa_type=BigInteger)]
OptionalInt = Annotated[int | None, Field(sa_type=BigInteger)]

# For tables that are reached by their key alone: one B-tree to write instead of two.
CLUSTERED = {"sqlite_with_rowid": False}


class Table(SQLModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)  # type: ignore[assignment]


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
