"""A batch decides on a key and accounts that it has not locked. Here another server changes them before it commits."""

from itertools import count

import pytest

from approvals.server.assembly import Server
from approvals.service.people_and_keys.keys import halt_key, revoke_key
from approvals.service.permissions.callers import Operator
from approvals.store.postgres_transaction import PostgresTransaction
from approvals.store.tables.accounts import Account
from tests.cluster.test_callers_that_left import READ, sent
from tests.http import Api
from tests.policies import budget
from tests.service.jobs import RISKY, WRITE, gist
from tests.waiting import eventually

pytestmark = pytest.mark.parametrize("shared_server", ["postgresql"], indirect=True)

_serials = count()


@pytest.fixture(scope="module")
def second(shared_server):
    with Server(shared_server.environ, port=0, clock=shared_server.clock, scheduler=False) as other:
        yield other


@pytest.fixture
def race(start, second, monkeypatch):
    """`job` works on the first server, and `late` with a run of its own on the second."""

    class Race:
        def __init__(self, more="", **keys):
            self.tags = {"tenant": f"tenant-{next(_serials):03}"}
            self.job = start(more, {"tags": self.tags}, **keys)
            self.job.do()
            self.late = Api(second.url, self.job.agent.token)
            self.run = self.late.open(tags=self.tags)
            self.attempts = []

        def meanwhile(self, happen):
            """It happens just after the second server has read the shared rows. No lock may be in its way."""
            get = PostgresTransaction.get_for_adding

            def get_and_pause(tx, table, row_id):
                row = get(tx, table, row_id)
                if tx.context is second.service.context and tx not in self.attempts:
                    self.attempts.append(tx)
                    if len(self.attempts) == 1:
                        self.happened = happen()
                return row

            monkeypatch.setattr(PostgresTransaction, "get_for_adding", get_and_pause)

        def account(self):
            [view] = self.job.person.get(f"/v1/budgets?budget=tenants&q={self.tags['tenant']}")["items"]
            return view

    return Race


def test_with_room_for_both_neither_waits_or_starts_again_and_both_are_counted(race):
    race = race(budget())
    race.meanwhile(lambda: race.job.gets(max_cost_usd=2))
    assert gist(race.late.ask(race.run, max_cost_usd=3)) == race.happened == "allow"
    account = race.account()
    assert (account["cost"]["used_usd"], account["reserved_usd"], account["actions"]["used"]) == ("5.00", "5.00", 3)
    assert len(race.attempts) == 1


def test_cards_that_fit_hold_their_shares_without_starting_again(race):
    race = race(budget(max_cost_usd=100))
    race.meanwhile(lambda: race.job.gets(max_cost_usd=2, **RISKY))
    assert gist(race.late.ask(race.run, max_cost_usd=3, **RISKY)) == race.happened == "ask production_write"
    assert (race.account()["cost"]["held_usd"], len(race.attempts)) == ("5.00", 1)


HARD = {"on_over_budget": "deny", "warn_at": []}
COSTS, PAYS = {"max_cost_usd": 6}, WRITE | {"payout_usd": 6}


@pytest.mark.parametrize(
    ("more", "keys", "first", "then", "answer"),
    [
        ("", {"daily_cost_usd": 10}, COSTS, COSTS, "daily_limit"),
        ("", {"daily_payout_usd": 10}, PAYS, PAYS, "ask over_budget"),
        (budget(**HARD), {}, COSTS, COSTS, "shared_budget"),
        (budget(**HARD), {}, {"max_cost_usd": 10}, WRITE, "shared_budget"),
        (budget(max_payout_usd=10, **HARD), {"daily_payout_usd": 100}, PAYS, PAYS, "shared_budget"),
        (budget(max_actions=2, **HARD), {}, {}, {}, "shared_budget"),
        (budget(warn_at=[]), {}, COSTS, COSTS, "ask over_shared_budget"),
        (budget(warn_at=[]), {}, COSTS | RISKY, COSTS, "held"),
        (budget(warn_at=[]), {}, COSTS | RISKY, COSTS | RISKY, "held"),
        (budget(warn_at=[]), {}, COSTS, COSTS | RISKY, "ask over_shared_budget production_write"),
    ],
    ids=["day", "day's payouts", "cost", "unknown cost", "payouts", "actions", "asks", "held", "two cards", "card"],
)
def test_room_that_another_server_takes_meanwhile_is_not_given_twice(race, more, keys, first, then, answer):
    race = race(more, max_payout_usd=100, **keys)
    race.meanwhile(lambda: race.job.gets("first", **first))
    assert gist(race.late.ask(race.run, "then", **then)) == answer
    assert race.happened in ("allow", "ask production_write")
    assert len(race.attempts) > 1


def test_the_last_run_of_the_day_is_opened_once(race):
    race = race(daily_runs=3)
    race.meanwhile(lambda: race.job.open(task_id="last"))
    assert race.late.send("POST", "/v1/runs", {}).json()["code"] == "daily_limit"


def test_a_warning_that_only_both_together_reach_is_given(race):
    race = race(budget(warn_at=["50%"]))
    race.meanwhile(lambda: race.job.gets(max_cost_usd=3))
    assert gist(race.late.ask(race.run, max_cost_usd=3)) == "allow"
    account_id = race.account()["id"]
    assert race.job.server.service.read(lambda db: db.require(Account, account_id).warned_percent) == 50


@pytest.mark.parametrize(("verb", "code"), [(halt_key, "key_halted"), (revoke_key, "invalid_token")])
def test_no_run_slips_past_the_end_of_its_key(race, verb, code):
    race = race()
    race.meanwhile(lambda: race.job.server.service.write(verb, Operator(), race.job.key_name))
    assert race.late.send("POST", "/v1/runs", {}).json()["code"] == code


def test_a_caller_that_leaves_during_a_long_wait_for_an_account_reserves_nothing(race, second, postgres):
    race = race(budget())
    account_id = race.account()["id"]
    waits_at_its_start = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%KEY UPDATE'"

    def hold_until_it_has_left(tx):
        tx.get_for_update(Account, account_id)
        with sent(second, race.late.token, f"/v1/runs/{race.run['id']}/actions", READ, "k"):
            eventually(lambda: postgres.sql(waits_at_its_start))

    race.job.server.service.write(hold_until_it_has_left)
    assert gist(race.late.ask(race.run, max_cost_usd=1)) == "allow"
    assert race.account()["reserved_usd"] == "1.00"
