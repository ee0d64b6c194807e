"""Edits to a card's arguments, and standing approvals, of which what was remembered becomes a kind."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("runs", sa.Column("edits", sa.Text()))
    for name, kind in {"edited_by": sa.String(), "replaced_by": ID, "scope": sa.Text(), "standing_id": ID}.items():
        op.add_column("cards", sa.Column(name, kind))
    for name in ("editable", "remembered_for_key"):
        op.add_column("cards", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("request", "edit"):
        op.add_column("card_arguments", sa.Column(name, sa.Text()))

    op.add_column("actions", sa.Column("standing_id", ID))
    is_a_use = sa.text("standing_id IS NOT NULL")
    op.create_index(
        "actions_by_standing",
        "actions",
        ["standing_id", "created_ms"],
        sqlite_where=is_a_use,
        postgresql_where=is_a_use,
    )
    _move_what_is_remembered()
    _give_votes_terms()


def _move_what_is_remembered() -> None:
    op.create_table(
        "standing_approvals",
        sa.Column("id", ID, primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("profile", "kind", "value", "given_by")),
        sa.Column("given_ms", sa.BigInteger(), nullable=False),
        sa.Column("card_id", ID, nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("scope", "givers")),
        *(sa.Column(name, ID) for name in ("key_id", "run_id")),
        *(sa.Column(name, sa.BigInteger()) for name in ("max_uses", "max_amount", "ends_ms")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("uses", "used_amount")),
        *(sa.Column(name, sa.String()) for name in ("owner", "ended_because")),
        sa.Column("escalated", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("standing_by_key", "standing_approvals", ["key_id", "ends_ms"])
    op.execute(
        "INSERT INTO standing_approvals (id, profile, kind, value, given_by, given_ms, card_id, uses, used_amount) "
        "SELECT id, profile, kind, value, remembered_by, remembered_ms, card_id, 0, 0 FROM remembered"
    )
    op.drop_table("remembered")


def _give_votes_terms() -> None:
    connection, last_id = op.get_bind(), ""
    page = sa.text("SELECT id, votes FROM cards WHERE id > :after AND votes != '[]' ORDER BY id LIMIT 2000")
    while rows := connection.execute(page, {"after": last_id}).all():
        votes = {row.id: [vote | {"standing": None} for vote in json.loads(row.votes)] for row in rows}
        changed = [
            {"id": card_id, "votes": json.dumps(cast, ensure_ascii=False, separators=(",", ":"))}
            for card_id, cast in votes.items()
        ]
        connection.execute(sa.text("UPDATE cards SET votes = :votes WHERE id = :id"), changed)
        last_id = rows[-1].id
