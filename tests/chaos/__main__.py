"""`make chaos`."""

import multiprocessing
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed

import click

from approvals.cli.process import collect_garbage_seldom
from tests.chaos.connections.trial import run_connection_trial
from tests.chaos.report import run_trial

# They run together, so that one has the cores while another waits out a fault. More would crowd two cores, and the
# checker cannot tell a server that is short of processor time from one that waits too long for its database.
TRIALS = ("sqlite", "postgresql", "postgresql")


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--actions", default=200_000, help="At least so many in all.")
@click.option("--faults", default=500, help="At least so many in all.")
@click.option("--longest-fault", "longest_fault_s", default=12.0, help="Seconds, for a freeze or a cut.")
@click.option(
    "--database", "databases", type=click.Choice(TRIALS[:2]), multiple=True, default=TRIALS, help="One for each trial."
)
def main(seed, actions, faults, longest_fault_s, databases):
    """Run agents and approvers against real servers while breaking them, and check that no promise was broken."""
    size = {"actions": -(-actions // len(databases)), "faults": -(-faults // len(databases))}
    totals, passed = {database: Counter() for database in databases}, True
    with ProcessPoolExecutor(len(databases), multiprocessing.get_context("spawn"), collect_garbage_seldom) as pool:
        trials = [
            pool.submit(run_trial, database, seed=seed + number, longest_fault_s=longest_fault_s, **size)
            for number, database in enumerate(databases)
        ]
        # These start as the others end.
        fewer = {"seed": seed, "faults": -(-size["faults"] // 3), "longest_fault_s": longest_fault_s}
        trials += [pool.submit(run_connection_trial, database, **fewer) for database in totals]
        for done in as_completed(trials):
            if error := done.exception():
                passed = False
                click.echo("A trial FAILED to finish.\n" + "".join(traceback.format_exception(error)))
                continue
            database, counts, report, is_sound = done.result()
            totals[database].update(counts)
            passed &= is_sound
            click.echo(report)
    click.echo("".join(f"{database:>11}" for database in totals))
    for name in dict.fromkeys(name for counts in reversed(totals.values()) for name in counts):
        click.echo("".join(f"{counts[name]:>11,}" for counts in totals.values()) + f"  {name}")
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
