"""Filling a database with a busy month, far faster than agents could.

A few hundred stories are booked through the real ledger, and each run is a copy of one under its own ids, times and
tags. Runs, tasks, actions, cards and tallies agree with each other, and the pending cards can be answered. No audit
events or history summaries are written for the past, so `audit verify` rejects a seeded database.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from approvals.enforcer.history import RunScope
from approvals.enforcer.ledger import Charge, Hold, Ledger, Limits, Need, Portion
from approvals.enforcer.verdicts import Concerns, Deny
from approvals.service.people_and_keys import keys
from approvals.service.permissions.callers import Operator
from approvals.service.runs.tallies import tally_fields
from approvals.service.runs.task_ids import task_row_id
from approvals.service.views.cost_impact import cost_impact
from approvals.store import ids
from approvals.store.shapes import insert_sql, shape_of
from approvals.store.tables.cards import Card, CardArguments, Vote
from approvals.store.tables.question import Asker, CallsSoFar, CardAction, Question
from approvals.store.tables.runs import Action, Run, Task
from approvals.store.tables.tallies import Tally
from approvals.values.durations import DAY_MS, HOUR_MS, MINUTE_MS

KEY_NAME = "seeded-agent"
CLASSES = ("triage", "refund", "research", "code_review", "invoice", "summary", "migration", None)
ENTRY_POINTS = ("api", "slack", "cron", "email")
TENANTS = 200

_STOPS = {"completed": 88, "unhandled_error": 4, "cancelled": 2, "needs_help": 2, "no_progress": 2, "cost_limit": 2}
_REASONS = ("production_write", "new_destination", "policy_rule", "new_recipient")
_ENDINGS = {"approved": 7, "denied": 2, "expired": 1}
_SHARE_WITH_A_CARD = 0.1
_STORIES = 500
_RUNS_A_BATCH = 2000
_CENT = 10**7
_ACTION = shape_of(Action)
_ACTION_TIMES = [_ACTION.columns.index(name) for name in ("created_ms", "allowed_ms", "settled_ms")]
_WRITE = Need("tool", True, Portion(25 * _CENT), Portion())


@dataclass
class Seeded:
    key_token: str
    # Of `long_run` actions.
    long_run_id: str | None = None
    run_ids: list[str] = field(default_factory=list)
    pending_card_ids: list[str] = field(default_factory=list)


def seed(service, *, runs=100_000, actions=1_000_000, pending_cards=1000, long_run=10_000, days=29, random_seed=1):
    """Writes exactly that many runs and actions, the long run and the actions of cards among them.

    Stopped runs are spread over the past `days`. Each pending card has a live run, with an hour or more left.
    """
    chance, profiles = random.Random(random_seed), list(service.context.policy.profiles)
    token = service.write(keys.create_key, Operator(), keys.NewKey(name=KEY_NAME, profiles=profiles))
    seeder, seeded = _Seeder(service, chance, profiles), Seeded(token)
    now_ms, stopped = service.clock.now_ms(), runs - pending_cards
    lengths = [long_run] * bool(long_run)
    lengths = _lengths(chance, runs - len(lengths), actions - long_run, lengths, at=stopped // 2)
    for number, length in enumerate(lengths):
        if number < stopped:
            run_id = seeder.stopped_run(length, now_ms - HOUR_MS - days * DAY_MS * (stopped - number) // (stopped + 1))
        else:
            run_id = seeder.waiting_run(length, now_ms - chance.randrange(10 * MINUTE_MS, 30 * MINUTE_MS))
            seeded.pending_card_ids.append(ids.card_id_of(ids.action_id(run_id, length)))
        seeded.run_ids.append(run_id)
        if number % _RUNS_A_BATCH == 0:
            seeder.flush()
    seeder.flush()
    seeded.long_run_id = seeded.run_ids[stopped // 2] if long_run else None
    if not service.store.database.is_sqlite:
        # As autovacuum would have, in the course of a month.
        with service.store.database.connect() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    return seeded


def _lengths(chance, count, total, inserted, at):
    """`count` lengths of one or more, most of them short, that add up to `total`."""
    weights = [chance.lognormvariate(0, 0.8) for _ in range(count)]
    scale = (total - count) / sum(weights)
    lengths = [1 + int(weight * scale) for weight in weights]
    for number in range(total - sum(lengths)):
        lengths[number] += 1
    return [*lengths[:at], *inserted, *lengths[at:]]


class _Story:
    """Settled actions, as rows whose times count from zero, and the ledger that they leave."""

    def __init__(self, chance, length):
        self.ledger, self.rows, self.end_ms = Ledger(), [], 0
        price, pace_ms = chance.lognormvariate(0, 1) * _CENT, min(8000, 8 * MINUTE_MS // (length + 1))
        for _ in range(length):
            self._add(chance, int(price * chance.uniform(0.2, 3)), chance.randint(1, pace_ms))

    def _add(self, chance, cost, took_ms):
        draw = chance.random()
        if draw < 0.5:
            need = Need("model", False, Portion(2 * cost), Portion(4000))
            name, charge = "openai.chat", Charge("succeeded", cost, 1800)
        elif draw < 0.55:
            need = Need("tool", False, Portion(cost), Portion())
            name, charge = "search", Charge("succeeded", cost, 0, estimated=True)
        else:
            name, need, charge = "look_up", Need("tool", False, Portion(), Portion()), Charge("succeeded", None, 0)
        action = _action(self.ledger, name, need, self.end_ms)
        self.end_ms += took_ms
        _carry_out(self.ledger, action, charge, action.created_ms, self.end_ms)
        self.rows.append(_ACTION.encode(action))

    def stamped(self, run_id, start_ms):
        for serial, template in enumerate(self.rows, 1):
            row = list(template)
            row[0] = ids.action_id(run_id, serial)
            for index in _ACTION_TIMES:
                row[index] += start_ms
            yield row


def _action(ledger, name, need, at_ms):
    effect, before = "write" if need.writes else "read", (ledger.committed_cost, ledger.cost.extra)
    return _ACTION.record("", "pending", name, need.kind, effect, at_ms, need=need, spent_before=before)


def _carry_out(ledger, action, charge, allowed_ms, settled_ms):
    ledger.reserve(action.need)
    ledger.settle(action.need, charge, None)
    action.status, action.charge, action.timeout_ms, action.summary_ids = "settled", charge, MINUTE_MS, []
    action.allowed_ms, action.settled_ms = allowed_ms, settled_ms


class _Seeder:
    def __init__(self, service, chance, profiles):
        self.service, self.chance, self.profiles = service, chance, profiles
        self.key_id = next(key.id for key in service.read(keys.list_keys, Operator()) if key.name == KEY_NAME)
        self.stories, self.rows = {}, defaultdict(list)

    def stopped_run(self, length, created_ms):
        chance = self.chance
        ending = _one_of(chance, _ENDINGS) if chance.random() < _SHARE_WITH_A_CARD else None
        run, at_ms = self._begin(length - bool(ending), created_ms, 30 * MINUTE_MS)
        if ending:
            at_ms = self._add_card(run, at_ms, ending)
        run.status, run.stop_reason = "stopped", "time_limit" if ending == "expired" else _one_of(chance, _STOPS)
        run.stopped_ms, run.unanswered = min(at_ms + chance.randrange(2000), run.deadline_ms), []
        run.ledger = replace(run.ledger, degraded=run.ledger.mode(run.limits, run.stopped_ms - created_ms) != "normal")
        self._add(Tally, **tally_fields(run))
        return self._end(run)

    def waiting_run(self, length, created_ms):
        run, at_ms = self._begin(length - 1, created_ms, self.chance.randrange(2 * HOUR_MS, 8 * HOUR_MS))
        self._add_card(run, at_ms, "pending")
        return self._end(run)

    def _begin(self, length, created_ms, max_time):
        chance = self.chance
        variant = (length, chance.randrange(max(1, _STORIES // (length + 1))))
        story = self.stories[variant] = self.stories.get(variant) or _Story(chance, length)
        run_id, task_class = f"run_{created_ms:011x}{chance.getrandbits(40):010x}000", chance.choice(CLASSES)
        self.rows[_ACTION] += story.stamped(run_id, created_ms)
        run = shape_of(Run).record(
            id=run_id,
            key_id=self.key_id,
            task_id=f"job-{run_id[4:-3]}",
            profile=chance.choice(self.profiles),
            status="running",
            created_ms=created_ms,
            started_ms=created_ms,
            deadline_ms=created_ms + max_time,
            limits=Limits(max(40, length + 1), max_time, max(1200 * _CENT, 2 * story.ledger.committed_cost)),
            ledger=story.ledger,
            scope=RunScope(),
            purpose=f"Handle {task_class or 'request'} {chance.randrange(10**6)}",
            process="worker-1",
            tags={
                **({"task_class": task_class} if task_class else {}),
                "tenant": f"tenant-{int(TENANTS * chance.random() ** 3):03}",
                "entry_point": chance.choice(ENTRY_POINTS),
            },
            action_serial=length,
        )
        return run, created_ms + story.end_ms

    def _add_card(self, run, at_ms, status):
        """As the run's last action. Returns when it ended."""
        ledger = run.ledger = msgspec.json.decode(msgspec.json.encode(run.ledger), type=Ledger)
        run.action_serial += 1
        action = _action(ledger, "deploy", _WRITE, at_ms)
        action.id, action.destination = ids.action_id(run.id, run.action_serial), "app.prod.example.com"
        action.card_id = ids.card_id_of(action.id)
        reason = self.chance.choice(_REASONS)
        concerns = Concerns({reason: ""}, ["ada@customer.test"] if reason == "new_recipient" else [])
        card = shape_of(Card).record(
            action.card_id, run.id, run.profile, status, at_ms, run.deadline_ms, concerns, _question(run, action)
        )
        if status == "pending":
            ledger.holds[action.id] = Hold(_WRITE)
        elif status == "expired":
            card.ended_ms, action.status, action.denial = run.deadline_ms, "denied", Deny("expired")
        else:
            _answer(ledger, action, card, at_ms + self.chance.randrange(5000, 15 * MINUTE_MS))
        self.rows[_ACTION].append(_ACTION.encode(action))
        self.rows[shape_of(Card)].append(shape_of(Card).encode(card))
        self._add(CardArguments, id=card.id, arguments={"service": "checkout", "version": at_ms % 1000})
        return card.ended_ms

    def _end(self, run):
        self.rows[shape_of(Run)].append(shape_of(Run).encode(run))
        self._add(Task, id=task_row_id(self.service.context, self.key_id, run.task_id), latest_run_id=run.id)
        return run.id

    def _add(self, table, **fields):
        shape = shape_of(table)
        self.rows[shape].append(shape.encode(shape.record(**fields)))

    def flush(self):
        database = self.service.store.database
        with database.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute("BEGIN IMMEDIATE" if database.is_sqlite else "BEGIN")
            for shape in sorted(self.rows, key=lambda shape: shape.rank):
                (_insert if database.is_sqlite else _copy)(cursor, shape, self.rows.pop(shape))
            cursor.execute("COMMIT")


def _insert(cursor, shape, rows):
    cursor.executemany(insert_sql(shape, "?", 1), rows)


def _copy(cursor, shape, rows):
    columns = ", ".join(f'"{name}"' for name in shape.columns)
    with cursor.copy(f"COPY {shape.name} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _one_of(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def _answer(ledger, action, card, at_ms):
    card.ended_ms, card.decided_by, card.decided_via = at_ms, "approver@example.com", "web"
    if card.status == "approved":
        card.votes, card.approval = [Vote("user_seeded", card.decided_by, at_ms, None, 0, 0, False)], "claimed"
        _carry_out(ledger, action, Charge("succeeded", 20 * _CENT, 0), at_ms, at_ms)
    else:
        action.status, action.denial = "denied", Deny("denied")
        ledger.denials += 1


def _question(run, action):
    ledger, limits = run.ledger, run.limits
    unstated = dict.fromkeys(
        ("environment", "method", "credential", "body_bytes", "model", "usage", "max_tokens", "payout_usd")
    )
    shown = CardAction(
        *(action.name, "tool", "write", action.destination, [], []),
        **unstated,
        idempotency_token=None,
        reflection=False,
        repeat=False,
        repeatable=False,
        links={},
        shell=None,
    )
    holding = replace(ledger, holds={action.id: Hold(action.need)})
    impact = cost_impact(replace(run, ledger=holding), action.need)
    calls = CallsSoFar(ledger.count("actions"), limits.max_actions, {}, [])
    asker = Asker(KEY_NAME, run.process, run.task_id, run.purpose)
    return Question(shown, impact, calls, asker, "The fix is ready to ship.")
