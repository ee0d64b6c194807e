import asyncio
import threading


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
