import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlalchemy import text, update
from sqlmodel import select

from approvals.errors import Conflict, Unavailable
from approvals.service.service import Service
from approvals.store.tables.installation import Fact
from approvals.store.transaction import NotLocked
from approvals.store.writer import RefusedAfterWriting
from tests.service.jobs import Job, together

pytestmark = pytest.mark.both_databases


@pytest.fixture
def service(database, tmp_path):
    with Service(database | {"APPROVALS_DATA_DIR": str(tmp_path)}) as service:
        yield service


def note(tx, name, then=None):
    tx.add(Fact, id=name, value="noted")
    tx.wake(name)
    if then:
        raise then


def value_of(service, name):
    fact = service.read(lambda db: db.get(Fact, name))
    return fact and fact.value


def as_one_batch(service, *verbs):
    queued = threading.Event()

    async def write():
        ahead = service.write_async(lambda _: queued.wait())
        answers = [service.write_async(verb) for verb in verbs]
        queued.set()
        return (await asyncio.gather(ahead, *answers, return_exceptions=True))[1:]

    return [type(answer) for answer in asyncio.run(write())]


def refuse(*_):
    raise Conflict("no", "No.")


def change(tx, value="changed"):
    tx.require_for_update(Fact, "a").value = value


def test_a_pressing_job_cuts_a_long_batch_short_and_the_rest_keep_their_order(service):
    queued, done, pressing = threading.Event(), [], []

    async def write():
        loop, begun = asyncio.get_running_loop(), threading.Event()

        async def press():
            pressing.append(service.write_async(lambda _: done.append("pressing")))

        def work(tx, number):
            note(tx, str(number))
            done.append(number)
            if number == 10:
                asyncio.run_coroutine_threadsafe(press(), loop).result()

        ahead = service.write_async(lambda _: (begun.set(), queued.wait()))
        begun.wait()
        routine = [service.store.write_async(partial(work, number=number), routine=True) for number in range(100)]
        queued.set()
        await asyncio.gather(ahead, *routine)
        await pressing[0]

    asyncio.run(write())
    assert done == [*range(11), "pressing", *range(11, 100)]
    assert all(value_of(service, str(number)) for number in range(100))


def test_in_one_batch_a_fault_undoes_only_its_own_work(service):
    endings = as_one_batch(service, lambda tx: note(tx, "sound"), lambda tx: note(tx, "faulty", KeyError()), refuse)

    assert endings == [type(None), KeyError, Conflict]
    assert [value_of(service, name) for name in ("sound", "faulty")] == ["noted", None]


@pytest.mark.parametrize(
    "write",
    [
        change,
        lambda tx: note(tx, "b"),
        lambda tx: tx.delete(Fact, "a"),
        lambda tx: tx.execute(update(Fact).values(value="changed")),
    ],
)
def test_a_refusal_after_a_write_is_a_fault_and_keeps_nothing(service, write):
    service.write(note, "a")
    endings = as_one_batch(service, lambda tx: change(tx, "by another job"), lambda tx: refuse(write(tx)))

    assert endings == [type(None), RefusedAfterWriting]
    assert [value_of(service, name) for name in "ab"] == ["by another job", None]


def test_a_refusal_keeps_what_was_written_to_be_kept_and_that_alone(service):
    def keep_then_refuse(tx, before=lambda tx: tx.get_for_update(Fact, "a")):
        before(tx)
        with tx.kept_if_refused():
            change(tx, "kept")
        refuse()

    service.write(note, "a")
    assert as_one_batch(service, lambda tx: keep_then_refuse(tx, before=change)) == [RefusedAfterWriting]
    assert value_of(service, "a") == "noted"
    assert as_one_batch(service, change, keep_then_refuse) == [type(None), Conflict]
    assert value_of(service, "a") == "kept"


@pytest.mark.parametrize("read", [lambda tx: tx.get(Fact, "a"), lambda tx: tx.first(select(Fact).filter_by(id="a"))])
@pytest.mark.parametrize("locks_afterwards", [False, True])
def test_a_change_to_a_row_that_was_not_locked_is_a_fault(service, read, locks_afterwards):
    def change_unlocked(tx):
        read(tx).value = "changed"
        if locks_afterwards:
            tx.get_for_update(Fact, "a")

    service.write(note, "a")
    with pytest.raises(NotLocked, match="a in facts"):
        service.write(change_unlocked)
    assert value_of(service, "a") == "noted"


def test_a_row_that_is_locked_after_it_was_read_is_still_the_one_that_is_saved(service):
    def read_lock_change(tx):
        fact = tx.get(Fact, "a")
        tx.lock(Fact, ["a"])
        fact.value = "changed"

    service.write(note, "a")
    service.write(read_lock_change)
    assert value_of(service, "a") == "changed"


def test_a_listener_is_woken_only_by_what_is_already_committed(service):
    seen = []
    service.store.wakeups.subscribe("a", lambda: seen.append(value_of(service, "a")))
    with pytest.raises(KeyError):
        service.write(note, "a", KeyError())
    service.write(note, "a")

    assert seen == ["noted"]


def test_two_writers_lose_no_update(service):
    def count(tx):
        (tx.get_for_update(Fact, "tally") or tx.add(Fact, id="tally", value="")).value += "|"

    with Service(service.context.environ) as other:
        together(*[lambda: service.write(count), lambda: other.write(count)] * 20)

    assert value_of(service, "tally") == "|" * 40


def test_a_closed_store_takes_no_more_work(service):
    service.close()
    with pytest.raises(Unavailable):
        service.write(note, "late")


def test_a_settlement_that_meets_a_locked_database_gets_a_503_and_later_lands_once(server):
    job = Job(server)
    path, body = f"/v1/actions/{job.ask(max_cost_usd=5)['action_id']}/settle", {"outcome": "failed", "cost_usd": 2}

    def settle_while_locked(tx):
        tx.execute(text("UPDATE runs SET note = note"))
        return job.agent.send("POST", path, body, key="k")

    with Service(server.environ) as other:
        reply = other.write(settle_while_locked)

    assert (reply.status, reply.json()["code"], job.spend("reserved")) == (503, "database_unavailable", ["5.00"])
    assert job.agent.post(path, "k", **body) == job.agent.post(path, "k", **body)
    assert job.spend("settled", "reserved") == ["2.00", "0.00"]


def test_a_write_sees_every_earlier_change_however_it_was_made(service):
    def seen(name):
        return service.write(lambda tx: (fact := tx.get(Fact, name)) and fact.value)

    def change(tx, value, then=None):
        tx.require_for_update(Fact, "a").value = value
        tx.flush()
        if then:
            raise then

    with Service(service.context.environ) as other:
        assert seen("a") is None
        other.write(note, "a")
        assert seen("a") == "noted"
        other.write(change, "by another process")
        assert seen("a") == "by another process"
    service.write(change, "by this one")
    with pytest.raises(ZeroDivisionError):
        service.write(change, "rolled back", ZeroDivisionError())
    assert seen("a") == "by this one"
    for statement, value in [
        (update(Fact).where(Fact.id == "a").values(value="in bulk"), "in bulk"),
        (text("UPDATE facts SET value = 'in SQL' WHERE id = 'a'"), "in SQL"),
    ]:
        service.write(lambda tx, statement=statement: (tx.get(Fact, "a"), tx.execute(statement)))
        assert seen("a") == value
    service.write(lambda tx: (change(tx, "and let go of"), tx.forget()))
    assert seen("a") == "and let go of"
    service.write(lambda tx: tx.delete(Fact, "a"))
    assert seen("a") is None


def test_a_command_gets_its_turn_beside_a_writer_that_never_rests(service):
    stop, locked = threading.Event(), threading.Event()

    def hold_the_lock(_):
        locked.set()
        time.sleep(0.1)

    def keep_busy():
        while not stop.is_set():
            service.write(hold_the_lock)

    with ThreadPoolExecutor(3) as pool:
        busy = [pool.submit(keep_busy) for _ in range(3)]
        try:
            with Service(service.context.environ) as command:
                # Many, since a few could find a gap by luck.
                for name in (names := "abcdefghijkl"):
                    locked.clear()
                    assert locked.wait(60)
                    command.write(note, name)
        finally:
            stop.set()
    assert ([one.result() for one in busy], {value_of(service, name) for name in names}) == ([None] * 3, {"noted"})
