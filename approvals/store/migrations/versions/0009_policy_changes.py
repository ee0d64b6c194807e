"""When each policy came into force, and how many requests a run has stored since it stopped."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "policy_changes",
        sa.Column("number", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("version", "server", "path", "cause")),
    )
    op.add_column("runs", sa.Column("late_requests", sa.BigInteger()))
