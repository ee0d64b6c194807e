"""What reports go on counting of deleted runs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
AMOUNTS = ("runs", "cost", "estimated_cost", "unpriced_actions", "actions", "payout", "cards")


def upgrade() -> None:
    op.create_table(
        "purged_totals",
        sa.Column("id", ID, primary_key=True),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("profile", sa.String(), nullable=False),
        sa.Column("key_id", ID, nullable=False),
        sa.Column("owner", sa.String()),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("stop_reason", sa.String()),
        sa.Column("degraded", sa.Boolean(), nullable=False),
        sa.Column("card_status", sa.String()),
        sa.Column("card_sources", sa.String()),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in AMOUNTS),
        sqlite_with_rowid=False,
    )
