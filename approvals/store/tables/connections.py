"""The credentials that the service holds, and uses for agents."""

from typing import Literal

from msgspec import Struct
from sqlmodel import Field

from approvals.store.tables.columns import Id, Int, JsonText, Table

ConnectionKind = Literal["http", "ssh", "mcp", "openai", "anthropic"]


class Target(Struct, frozen=True):
    """Where a secret is sent, and how. The secret is bound to all of it."""

    kind: ConnectionKind
    # A URL, which for HTTP has no final slash. For SSH it is `ssh://user@host`, with any port but 22.
    address: str
    # `bearer`, `basic`, `header:NAME`, `oauth2` or `aws`. For SSH it is `key`, and for a model server it may be `none`.
    auth: str
    # What only one way of signing in needs: `host_key`, `token_url`, `scope`, `aws_region` and `aws_service`.
    # A model server may have `deployments`.
    options: dict[str, str]


class Connection(Table, table=True):
    """Its id is its name."""

    __tablename__ = "connections"

    id: Id
    target: Target = Field(sa_type=JsonText)
    sealed_secret: bytes
    created_ms: Int
    secret_set_ms: Int
    environment: str | None = None
