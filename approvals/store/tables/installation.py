"""Facts about the installation as a whole."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from approvals.store.tables.columns import Id, Int, Table


class Fact(Table, table=True):
    __tablename__ = "facts"

    id: Id
    value: str


class PolicyChange(Table, table=True):
    """A version of the policy came into force, from this server's file."""

    __tablename__ = "policy_changes"

    number: int = Field(sa_type=BigInteger, primary_key=True, sa_column_kwargs={"autoincrement": False})
    at_ms: Int
    version: str
    server: str
    path: str
    cause: str
