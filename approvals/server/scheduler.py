"""APScheduler only triggers the sweeps. Deadlines live in the database, and every decision checks them itself."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler

from approvals.errors import Unavailable
from approvals.service.actions.abandoned import settle_abandoned
from approvals.service.auditing.checkpoint import CHECKPOINT_SECONDS, make_checkpoint
from approvals.service.cards.escalate import escalate_waiting
from approvals.service.installation.timekeeping import keep_time
from approvals.service.maintenance.purge import PURGE_SECONDS, purge_by_settings
from approvals.service.maintenance.purge_replays import PURGE_REPLAYS_SECONDS, purge_for_replay
from approvals.service.maintenance.reload_policy import reload_policy
from approvals.service.runs.deadline import expire_overdue
from approvals.service.runs.unheld import announce_lifted_holds
from approvals.service.service import Service

Sweep = Callable[[Service], object]

# Each sweep, and the seconds between its runs.
SWEEPS: dict[Sweep, float] = {
    expire_overdue: 0.5,
    escalate_waiting: 1,
    settle_abandoned: 2,
    announce_lifted_holds: 1,
    reload_policy: 0.5,
    make_checkpoint: CHECKPOINT_SECONDS,
    purge_by_settings: PURGE_SECONDS,
    purge_for_replay: PURGE_REPLAYS_SECONDS,
    lambda service: keep_time(service.store): 2,
}


def start_scheduler(service: Service) -> Any:
    # It logs each tick, and each tick that it skips because the last one is still running.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for sweep, seconds in SWEEPS.items():
        scheduler.add_job(_run, "interval", (sweep, service), seconds=seconds, next_run_time=datetime.now(UTC))
    scheduler.start()
    return scheduler


def _run(sweep: Sweep, service: Service) -> None:
    # The store has logged the outage, and the next tick tries again.
    with suppress(Unavailable):
        sweep(service)
