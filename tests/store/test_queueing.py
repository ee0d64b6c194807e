import asyncio
import threading

import pytest

from approvals.service.service import Service
from approvals.store.tables.installation import Fact


def test_a_flood_of_routine_writes_does_not_keep_a_pressing_one_waiting(server):
    store, order = server.service.store, []
    writing, release = threading.Event(), threading.Event()

    def block(_tx):
        writing.set()
        release.wait()

    async def flood():
        blocker = store.write_async(block)
        writing.wait()
        routine = [store.write_async(lambda _tx, n=n: order.append(n), routine=True) for n in range(500)]
        pressing = store.write_async(lambda _tx: order.append("pressing"))
        release.set()
        await asyncio.gather(blocker, pressing, *routine)

    asyncio.run(flood())
    assert order == ["pressing", *range(500)]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_an_answer_does_not_wait_for_the_next_batchs_locks(server):
    store, writing, queued = server.service.store, threading.Event(), threading.Event()
    server.service.write(lambda tx: tx.add(Fact, id="held", value=""))

    async def write_twice():
        first = store.write_async(lambda _tx: (writing.set(), queued.wait()))
        writing.wait()
        second = store.write_async(lambda _tx: None, [(Fact, "held")], routine=True)
        queued.set()
        await first
        return second.done()

    with Service(server.environ) as other:
        outages = store.writer.outages
        assert other.write(lambda tx: (tx.get_for_update(Fact, "held"), asyncio.run(write_twice()))[1]) is False
        assert store.writer.outages == outages
