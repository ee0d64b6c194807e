"""The trace of a run and of a card, and what a run is held by."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_IS_HELD = sa.text("held_by IS NOT NULL")


def upgrade() -> None:
    for table in ("runs", "cards"):
        op.add_column(table, sa.Column("trace_id", sa.String()))
    op.add_column("runs", sa.Column("held_by", ID))
    op.add_column("runs", sa.Column("held_action_id", ID))
    op.create_index("runs_held", "runs", ["held_by"], sqlite_where=_IS_HELD, postgresql_where=_IS_HELD)
