"""When a request was told `held`."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("idempotency_records", sa.Column("held_ms", sa.BigInteger()))
