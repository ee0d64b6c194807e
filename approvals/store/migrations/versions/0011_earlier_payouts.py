"""The payouts of other tasks that a card shows.

History summaries gain the kind `payouts`, and a card's recent calls the states `held` and `cancelled`.
"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("cards", sa.Column("earlier_payouts", sa.Text()))
