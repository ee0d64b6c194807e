"""Tasks from years ago, which are purged a few at a time while the load runs. The load's own stay, to be checked."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from approvals.clock import frozen_clock
from approvals.service.auditing.checkpoint import make_checkpoint
from approvals.service.retention.purge_runs import purge_runs
from approvals.service.service import Service
from approvals.testing import TestServer
from tests.chaos.cluster import processes
from tests.chaos.faults import DAY_MS
from tests.chaos.stored import OLD_DAYS
from tests.http import Api

_A_PURGE = 4


class OldTasks:
    """One a day, each with its cost in `journal.old_costs`."""

    def __init__(self, environ, journal, dice, purges):
        self._environ, self._dice = environ, dice
        self._days_ago = OLD_DAYS + 2 + _A_PURGE * purges
        clock = frozen_clock(datetime.now(UTC) - timedelta(days=self._days_ago))
        with TestServer(Path(environ["APPROVALS_POLICY"]), settings=environ, clock=clock, scheduler=False) as server:
            agent = Api(server.url, server.key)
            for day in range(_A_PURGE * purges):
                run, cents = agent.open(task_id=f"old-{day}"), dice.randint(1, 9)
                agent.settle(agent.ask(run, "search", effect="read", max_cost_usd="0.09"), cost_usd=f"0.0{cents}")
                agent.post(f"/v1/runs/{run['id']}/finish")
                journal.old_costs.append(cents * 10**7)
                make_checkpoint(server.service)
                server.advance(DAY_MS / 1000)

    def purge_some(self):
        """Every other time or so the purge is killed part of the way through."""
        self._days_ago = max(self._days_ago - _A_PURGE, OLD_DAYS)
        begun = processes.Event()
        process = processes.Process(target=_purge, args=(self._environ, self._days_ago, begun))
        process.start()
        if self._dice.random() < 0.5 and begun.wait(60):
            time.sleep(self._dice.random() / 10)
            process.kill()
            process.join()
        else:
            process.join()
            assert process.exitcode == 0, "the purge failed"

    def purge_the_rest(self):
        _purge(self._environ, OLD_DAYS, processes.Event())


def _purge(environ, days, begun):
    with Service(environ) as service:
        begun.set()
        flaws = purge_runs(service, days * DAY_MS, Path(environ["APPROVALS_DATA_DIR"], "archive"), "chaos").flaws
    assert not flaws, flaws
