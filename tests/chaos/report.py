"""Running one trial, and saying what it found."""

import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.chaos.checker import findings, verify_audit
from tests.chaos.cluster import connect
from tests.chaos.stored import read_store
from tests.chaos.trial import trial

_SHOWN = 5
_FAULTS_A_LINE = 20
_COUNTS = {
    "runs": "runs",
    "granted runs": "runs WHERE parent_id IS NOT NULL",
    "child runs": "runs WHERE above IS NOT NULL",
    "top-ups": "top_ups",
    "cards for a shared budget": "cards WHERE concerns LIKE '%over_shared_budget%'",
    "actions": "actions",
    "allowed actions": "actions WHERE allowed_ms IS NOT NULL",
    "payouts": "actions WHERE name = 'pay' AND allowed_ms IS NOT NULL",
    "notes already done": "actions WHERE name = 'note' AND denial LIKE '%already_done%'",
    "resolved by a person": "actions WHERE resolved_by IS NOT NULL",
    "cards": "cards",
    "cards over budget": "cards WHERE concerns LIKE '%over_budget%'",
    "cards for a repeat": "cards WHERE concerns LIKE '%repeated_side_effect%'",
    "approvals claimed": "cards WHERE approval = 'claimed'",
    "approvals void": "cards WHERE approval = 'void'",
    "cards expired": "cards WHERE status = 'expired'",
}


def run_trial(database, **size):
    folder = Path(tempfile.mkdtemp(prefix="approvals-chaos-"))
    name = f"{database}, seed {size['seed']}"
    click.echo(f"{name}, in {folder}")
    began = time.monotonic()

    def show_progress(journal):
        if len(journal.faults) % _FAULTS_A_LINE == 0:
            click.echo(f"{name}: {len(journal.faults)} of {size['faults']} faults in {time.monotonic() - began:.0f} s")

    with trial(database, folder, after_each=show_progress, **size) as done:
        counts, found, audit = _counts(done), findings(done), verify_audit(done.environ)
        if found:
            # The scratch database goes with the trial.
            actions = read_store(done.environ).actions.values()
            (folder / "actions.txt").write_text("".join(f"{vars(one) | {'run': None}}\n" for one in actions))
            (folder / "replies.txt").write_text("".join(f"{told}\n" for told in done.journal.exchanges))
    slowest = max(told.received - told.sent for told in [*done.journal.exchanges, *done.journal.visits])
    recovery = max((fault.served - fault.mended for fault in done.journal.faults), default=0)
    lines = [
        f"{name}: {done.seconds:.0f} s. The slowest answer took {slowest:.1f} s, and recovery {recovery:.1f} s.",
        f"  audit verify: {(audit.stdout + audit.stderr).splitlines()[0]}",
    ]
    if audit.returncode:
        found["audit"] = (audit.stdout + audit.stderr).splitlines()
    lines += ["\n    ".join([f"  FAILED {check} ({len(each)}):", *each[:_SHOWN]]) for check, each in found.items()]
    if found:
        (folder / "all.log").write_text(done.log)
    else:
        shutil.rmtree(folder)
    return database, counts, "\n".join(lines if found else [*lines, "  Every check passed."]), not found


def _counts(done):
    journal = done.journal
    with connect(done.environ) as connection:
        rows = {
            name: connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0] for name, rows in _COUNTS.items()
        }
    faults = {"faults": len(journal.faults)} | dict(sorted(Counter(fault.name for fault in journal.faults).items()))
    statuses = Counter(told.status for told in journal.exchanges)
    replies = {"replies": statuses.total(), "of them 503": statuses[503], "of them 401": statuses[401]}
    replies |= {"keys rotated": len(journal.rotations), "pages": len(journal.visits), "webhooks": len(journal.notified)}
    return faults | dict(sorted(done.mishaps.items())) | rows | replies
