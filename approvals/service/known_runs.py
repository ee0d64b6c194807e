"""What never changes about a run. A server that knows it can read a request, and name its rows, before the writer."""

from typing import Any, NamedTuple

from approvals.enforcer.policy.budgets import Labels
from approvals.enforcer.policy.model import Policy
from approvals.store.tables.accounts import Account
from approvals.store.tables.runs import Run

_MOST_KNOWN = 100_000


class KnownRun(NamedTuple):
    profile: str
    labels: Labels
    # The runs that it is within, the topmost first.
    above: tuple[str, ...]

    def locks(self, policy: Policy, now_ms: int) -> list[tuple[type[Any], str]]:
        rows: list[tuple[type[Any], str]] = [(Account, one.id) for one in policy.accounts_for(self.labels, now_ms)]
        return rows + [(Run, run_id) for run_id in self.above] if self.above else rows


class KnownRuns(dict[str, KnownRun]):
    """A cache by run id, which is emptied when it is full."""

    def __setitem__(self, run_id: str, run: KnownRun) -> None:
        if len(self) >= _MOST_KNOWN:
            self.clear()
        super().__setitem__(run_id, run)
