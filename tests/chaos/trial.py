"""One installation put through load and faults, and then left for the checker."""

import asyncio
import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from random import Random

import uvloop

from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.chaos.answers import ANSWER_SITUATIONS, AnsweredTask
from tests.chaos.bystanders import VISITOR, Receiver, Visitor
from tests.chaos.cluster import Node, WallClock, connect
from tests.chaos.faults import DAY_MS, Faults
from tests.chaos.journal import Fault, Journal, Rotation
from tests.chaos.load import KEYS, PEOPLE, POLICY
from tests.chaos.network import Network
from tests.chaos.old_tasks import OldTasks
from tests.chaos.replicated import Replicated
from tests.chaos.stored import read_holds
from tests.waiting import eventually

AGENTS = 24
_UNFINISHED = "SELECT 1 FROM runs WHERE status <> 'stopped' UNION ALL SELECT 1 FROM deliveries WHERE status <> 'sent'"

# The load goes on until it has met each of these, so that no check passes for want of a case.
SITUATIONS = {
    *(("ask", each) for each in ("allow", "pending", "denied", "already_done", "action_limit", "time_limit")),
    *(("approve", each) for each in ("approved", "pending", "card_denied")),
    ("ask", "daily_limit"),
    ("ask", "shared_budget"),
    ("search", "over_shared_budget"),
    ("top_up", "topped_up"),
    ("ask", "invalid_token"),
    ("note", "already_done"),
    *(("pay", each) for each in ("allow", "already_done", "over_budget", "repeated_side_effect")),
    ("think", "over_budget"),
    ("resolve", "settled"),
    ("deny", "card_approved"),
    ("settle", "already_settled"),
    ("withdraw", "denied"),
    ("grant", "granted"),
    ("grant", "already_granted"),
    *ANSWER_SITUATIONS,
}


@dataclass
class Trial:
    environ: dict[str, str]
    journal: Journal
    # What the servers and the database logged.
    log: str
    mishaps: Counter
    seconds: float


@contextmanager
def trial(database, folder, *, seed, actions, faults, longest_fault_s, after_each=lambda _journal: None):
    """At least so many actions and faults, and each kind: on one server with "sqlite", or two with "postgresql"."""
    with ExitStack() as parts:
        postgres = parts.enter_context(Replicated()) if database == "postgresql" else None
        (folder / "policy.toml").write_text(POLICY)
        environ = {"APPROVALS_DATA_DIR": str(folder / "data"), "APPROVALS_POLICY": str(folder / "policy.toml")}
        environ |= {"APPROVALS_DATABASE_URL": postgres.plain_url} if postgres else {}
        tokens, wall_clock, began = _tokens(environ), WallClock(), time.monotonic()
        journal = Journal()
        old_tasks = OldTasks(environ, journal, Random(seed), purges=2 + faults // 6)
        with ExitStack() as running:
            served = environ | running.enter_context(Receiver(journal)).settings()
            served |= {"APPROVALS_DATABASE_URL": postgres.url} if postgres else {}
            nodes = [Node(served, wall_clock, folder / "servers.log") for _ in range(2 if postgres else 1)]
            for node in nodes:
                running.callback(node.kill)
                node.start()
            purging = {"old tasks purged": old_tasks.purge_some}
            striker = Faults(environ, journal, nodes, wall_clock, postgres, Random(seed), longest_fault_s, purging)
            faults = max(faults, len(striker.kinds()))
            visitor = Visitor(environ, journal, nodes, wall_clock, Random(seed))
            with ThreadPoolExecutor(1) as browser:
                browsing = browser.submit(visitor.browse)
                try:
                    network = uvloop.run(
                        _storm(environ, journal, nodes, wall_clock, tokens, striker, seed, actions, faults, after_each)
                    )
                finally:
                    visitor.leave()
            browsing.result()
            old_tasks.purge_the_rest()
            _let_everything_end(environ, wall_clock)
        del network.mishaps[None]
        log = (folder / "servers.log").read_text() + (postgres.log() if postgres else "")
        yield Trial(environ, journal, log, network.mishaps, time.monotonic() - began)


def _tokens(environ):
    tokens = {}
    with Service(environ) as service:
        for name in KEYS:
            new = parse(keys.NewKey, {"name": name, "profiles": ["default", "capped", "team"]})
            tokens[name] = service.write(keys.create_key, Operator(), new)
        for email in (*PEOPLE, VISITOR):
            person = parse(people.NewUser, {"email": email, "role": "approver", "groups": ["finance"]})
            service.write(people.add_user, Operator(), person)
            tokens[email] = service.write(people.create_user_token, Operator(), email)
    return tokens


def _rotate(environ, tokens, name):
    """As `approvals keys rotate` does it, from a process that is no server."""
    old_token, began = tokens[name], time.monotonic()
    with Service(environ) as service:
        tokens[name] = service.write(keys.rotate_key, Operator(), name, keys.Rotation())
    return Rotation(old_token, began, time.monotonic())


async def _storm(environ, journal, nodes, wall_clock, tokens, striker, seed, actions, faults, after_each):
    tasks, numbers, calm = [], itertools.count(), asyncio.Event()

    async def agent():
        while not calm.is_set():
            tasks.append(task := AnsweredTask(network, seed, next(numbers), calm))
            await task.work()

    def progress():
        return sum(task.actions for task in tasks)

    def denied_on_a_page():
        return any(visit.denied_card_id for visit in journal.visits)

    async def after(more_actions):
        goal = progress() + more_actions
        while progress() < goal:
            await asyncio.sleep(0.02)

    async with asyncio.TaskGroup() as background:
        network = Network(journal, nodes, wall_clock, tokens, background, environ)
        for _ in range(AGENTS):
            background.create_task(agent())
        for left in range(faults, 0, -1):
            await after(max(50, (actions - progress()) // (left + 1)))
            journal.holds.append(await asyncio.to_thread(read_holds, environ))
            journal.rotations.append(await asyncio.to_thread(_rotate, environ, tokens, KEYS[left % len(KEYS)]))
            began = time.monotonic()
            name = await asyncio.to_thread(striker.strike)
            mended = time.monotonic()
            await network.served_again()
            journal.faults.append(Fault(name, began, mended, time.monotonic()))
            after_each(journal)
        while progress() < actions or not network.seen.keys() >= SITUATIONS or not denied_on_a_page():
            assert progress() < actions + 20_000, f"the load never met {SITUATIONS - network.seen.keys() or 'a page'}"
            await after(50)
        calm.set()
    network.close()
    return network


def _let_everything_end(environ, wall_clock):
    """No request is sent, so the servers must end every run and empty the outbox by themselves."""

    def unfinished():
        with connect(environ) as connection:
            return connection.execute(f"SELECT count(*) FROM ({_UNFINISHED}) AS work").fetchone()[0]

    wall_clock.step(max(wall_clock.offsets_ms) - wall_clock.offsets_ms[-1] + 2 * DAY_MS)
    with suppress(AssertionError):
        # For as long as they make progress. The checker reports whatever is left.
        while left := unfinished():
            eventually(lambda: unfinished() < left)
            time.sleep(0.2)
