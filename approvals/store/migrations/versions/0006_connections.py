"""Connections, and a mark on the actions that the server carries out itself."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "connections",
        sa.Column("id", ID, primary_key=True),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("sealed_secret", sa.LargeBinary(), nullable=False),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("secret_set_ms", sa.BigInteger(), nullable=False),
        sa.Column("environment", sa.String()),
    )
    op.add_column("actions", sa.Column("relayed", sa.Boolean(), nullable=False, server_default=sa.false()))
    under_way = sa.text("relayed AND status = 'allowed'")
    op.create_index("actions_being_relayed", "actions", ["id"], sqlite_where=under_way, postgresql_where=under_way)
