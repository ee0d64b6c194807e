"""Kept requests, the policies that have been in force, and replays."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "kept_requests",
        sa.Column("id", ID, primary_key=True),
        sa.Column("profile", sa.String(), nullable=False),
        sa.Column("kept_ms", sa.BigInteger(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
    )
    op.create_index("kept_requests_by_age", "kept_requests", ["profile", "kept_ms"])
    op.create_table(
        "policy_versions", sa.Column("id", ID, primary_key=True), sa.Column("text", sa.String(), nullable=False)
    )
    op.create_table(
        "replays",
        sa.Column("id", ID, primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("started_by", "policy")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("heard_ms", "done", "total")),
        sa.Column("report", sa.Text()),
        sa.Column("fault", sa.String()),
    )
