"""The keys with which agents open runs."""

from sqlmodel import Field

from approvals.store.tables.columns import Id, Int, JsonText, OptionalInt, Table, partial_index


class AgentKey(Table, table=True):
    __tablename__ = "agent_keys"
    __table_args__ = (partial_index("agent_keys_by_live_name", "name", where="revoked_ms IS NULL", unique=True),)

    id: Id
    name: str
    token_hash: str = Field(unique=True)
    profiles: list[str] = Field(sa_type=JsonText)
    created_ms: Int
    last_used_ms: OptionalInt = None
    revoked_ms: OptionalInt = None
    halted: bool = False
