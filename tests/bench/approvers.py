"""People who approve cards at a steady beat, in turn through the API and through the page's form.

They have a process of their own, since the agents' is too busy to time them. They are connected beforehand, as an open
page is. Each answer is timed from when it was due, so a stall counts against every answer that falls within it.
"""

import asyncio
import itertools
import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from urllib.parse import urlencode

import uvloop

from tests.bench.agents import Agent
from tests.bench.servers import ROOT, Server
from tests.bench.wire import Connection, expect

_BEAT_S = 0.05
_CONNECTIONS = 8
_API, _FORM = "the API", "the page's form"

# The seconds that each answer took, by the way that it was given.
AnswerTimes = dict[str, list[float]]


@asynccontextmanager
async def answering(server: Server, cookie: str, csrf_token: str, most: int) -> AsyncIterator[AnswerTimes]:
    """The times are filled in at the end of the block, which must come before `most` cards are used up."""
    card_ids, times = [], {}
    with await Agent.of(server) as agent:
        for _ in range(most):
            await agent.open()
            card_ids.append((await agent.file()).card["id"])
    command = (sys.executable, "-m", __name__, str(server.port), server.site.person, cookie, csrf_token, *card_ids)
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        expect(await process.stdout.readline(), b"connected\n", "the approvers")
        yield times
    finally:
        process.stdin.close()
        output = await process.stdout.read()
        expect(await process.wait(), 0, "the approvers' exit code")
    times |= json.loads(output)
    with await Connection.to(server.port, server.site.person) as person:
        for card_id in card_ids[: sum(map(len, times.values()))]:
            expect((await person.get(f"/v1/cards/{card_id}"))["status"], "approved", card_id)


async def _answer(port: int, token: str, cookie: str, csrf_token: str, *card_ids: str) -> None:
    idle, times = {_API: asyncio.Queue(), _FORM: asyncio.Queue()}, {_API: [], _FORM: []}
    for _ in range(_CONNECTIONS):
        idle[_API].put_nowait(await Connection.to(port, token))
        idle[_FORM].put_nowait(await Connection.to(port, cookie=cookie))
    form = urlencode({"csrf_token": csrf_token}).encode()

    async def approve(way: str, card_id: str, due: float) -> None:
        connection, path = await idle[way].get(), f"/cards/{card_id}/approve"
        reply = await (connection.submit(f"/v1{path}", {}) if way == _API else connection.send("POST", path, form))
        expect(reply.status, 200 if way == _API else 303, reply.body)
        times[way].append(reply.ended_at - due)
        idle[way].put_nowait(connection)

    told_to_stop = asyncio.ensure_future(asyncio.to_thread(sys.stdin.read))
    print("connected", flush=True)
    began = perf_counter()
    async with asyncio.TaskGroup() as answers:
        for number, way in enumerate(itertools.cycle(times)):
            due = began + number * _BEAT_S
            await asyncio.sleep(due - perf_counter())
            if told_to_stop.done() and all(times.values()):
                break
            answers.create_task(approve(way, card_ids[number], min(due, perf_counter())))
    print(json.dumps(times))


if __name__ == "__main__":
    uvloop.run(_answer(int(sys.argv[1]), *sys.argv[2:]))
