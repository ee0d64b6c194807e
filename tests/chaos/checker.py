"""Compares what the clients were told with the store. It shares no code with the server."""

from tests.chaos.check_accounts import wrong_accounts, wrong_holds
from tests.chaos.check_answers import late_declines, passed_standing_terms, unapproved_edits
from tests.chaos.check_approvals import misused_approvals, open_cards, passed_deadlines
from tests.chaos.check_bystanders import untrue_pages, wrong_notifications
from tests.chaos.check_keys import misused_tokens
from tests.chaos.check_limits import passed_limits, untrue_cards
from tests.chaos.check_outages import slow_answers, slow_recoveries
from tests.chaos.check_purges import wrong_totals
from tests.chaos.check_repeats import miscounted_writes, unasked_repeats
from tests.chaos.check_writes import doubled_writes, lost_writes, repeated_writes
from tests.chaos.stored import read_store
from tests.commands import approvals

CHECKS = (
    slow_answers,
    slow_recoveries,
    untrue_pages,
    wrong_notifications,
    lost_writes,
    doubled_writes,
    repeated_writes,
    miscounted_writes,
    unasked_repeats,
    passed_limits,
    untrue_cards,
    wrong_accounts,
    wrong_holds,
    misused_approvals,
    unapproved_edits,
    passed_standing_terms,
    late_declines,
    passed_deadlines,
    open_cards,
    misused_tokens,
    wrong_totals,
)


def findings(trial, only=None):
    """What is wrong, under the name of each check that found something."""
    store = read_store(trial.environ)
    found = {check.__name__: list(check(trial.journal, store)) for check in CHECKS if only in (None, check.__name__)}
    found["server_faults"] = list(_server_faults(trial))
    return {name: lines for name, lines in found.items() if lines}


def _server_faults(trial):
    """503 is the only honest way to fail. A deadlock loses nothing, but stalls both servers for a second."""
    replies = [*trial.journal.exchanges, *trial.journal.visits]
    yield from (str(told) for told in replies if told.status >= 500 and told.status != 503)
    signs = ["Traceback", "deadlock detected"]
    if "APPROVALS_DATABASE_URL" not in trial.environ:
        # Nothing that is done to the server on SQLite takes its database away.
        signs.append("database is unavailable")
    yield from (line for line in trial.log.splitlines() if any(sign in line for sign in signs))


def verify_audit(environ):
    return approvals("audit", "verify", home=environ["APPROVALS_DATA_DIR"], **environ)
