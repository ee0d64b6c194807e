"""What a run still owes after being held, whose denials stand in it, and when a denial was last repeated."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    # Neither is ever an empty object, so new fields can go in before the closing brace.
    scopes = sa.text("UPDATE runs SET scope = substr(scope, 1, length(scope) - 1) || :fields")
    op.get_bind().execute(scopes, {"fields": ',"held":{},"denied_in":[]}'})
    summaries = sa.text(
        "UPDATE history_summaries SET summary = substr(summary, 1, length(summary) - 1) || :fields "
        "WHERE summary LIKE :asked"
    )
    op.get_bind().execute(summaries, {"fields": ',"openings":0}', "asked": '%"approval_used":%'})
