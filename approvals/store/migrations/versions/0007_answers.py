"""Edits to a card's arguments."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("runs", sa.Column("edits", sa.Text()))
    op.add_column("cards", sa.Column("edited_by", sa.String()))
    op.add_column("cards", sa.Column("replaced_by", ID))
    for name in ("request", "edit"):
        op.add_column("card_arguments", sa.Column(name, sa.Text()))
