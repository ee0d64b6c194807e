"""A person's Cancel and another key's throughput, while one key sends the largest cards, or floods with small calls.

The greedy key runs in a process of its own, so that its work is not counted against the others.
"""

import asyncio
import itertools
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

import msgspec
import uvloop

from approvals.asgi.bodies import MAX_BODY_BYTES
from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.bench.agents import Agent, guarded_calls
from tests.bench.figures import Figure, at_least, p99_ms, ratio, under
from tests.bench.plan import Plan
from tests.bench.servers import ROOT, Server, install
from tests.bench.wire import Connection, expect, new_key

_SIZE = MAX_BODY_BYTES - 1000
_FLOODERS = 500
# What one piece of each kind is, as JSON. Plain text is the quickest to read, and so is stored most often.
_KINDS = {
    "plain text": ('{"text": "', "0123 4567 89. ", '"}'),
    "text full of secrets": ('{"text": "', "password=hunter2x key token ", '"}'),
    "small objects": ('{"rows": [', '{"a":[1]},', "0]}"),
    "shell commands": ('{"command": "', "git add src/app.py && echo done\\n", '"}'),
}
_FLOOD = "flood"
# The other kinds take seconds each to read, so two senders keep the key's helper process busy.
_SENDERS = {_FLOOD: _FLOODERS, "plain text": 4}


async def measure(plan: Plan) -> list[Figure]:
    site, figures = install(plan.folder()), []
    with Service(site.environ) as service:
        token = service.write(keys.create_key, Operator(), parse(keys.NewKey, {"name": "greedy", "profiles": ["long"]}))
    seconds = plan.size(5, 2)
    async with plan.server(site) as server:
        for kind in (_FLOOD, *_KINDS):
            before = await _others(server, seconds / 2)
            async with _greedy(server, token, kind):
                calls, cancels = await _others(server, seconds)
            what = f"{_FLOODERS} callers of one key" if kind == _FLOOD else f"4 MiB cards of {kind}"
            # Two keys that both want the whole server get half of it each.
            kept = at_least(0.4 if kind == _FLOOD else 0.7)
            figures += [
                Figure(f"Cancel beside 16 callers, p99 of {len(before[1])}", [p99_ms(before[1])], "ms"),
                Figure(f"The same with {what}, p99 of {len(cancels)}", [p99_ms(cancels)], "ms", under(100)),
                ratio("What those 16 callers keep of their throughput", [calls], [before[0]], kept),
            ]
    return figures


async def _others(server: Server, seconds: float) -> tuple[float, list[float]]:
    """Another key's guarded calls a second, and the seconds that each of a person's cancels took."""
    calls, times = asyncio.ensure_future(guarded_calls(server, 16, seconds)), []
    with await Agent.of(server) as agent, await Connection.to(server.port, server.site.person) as person:
        while not calls.done():
            await agent.open()
            began = perf_counter()
            run = await person.post(f"/v1/runs/{agent.run['id']}/cancel", {})
            times.append(perf_counter() - began)
            expect(run["stop_reason"], "cancelled", run)
    return await calls, times


@asynccontextmanager
async def _greedy(server: Server, token: str, kind: str) -> AsyncIterator[None]:
    """From its first answer until its last."""
    command = (sys.executable, "-m", __name__, str(server.port), token, kind)
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        expect(await process.stdout.readline(), b"answered\n", "the greedy key")
        yield
    finally:
        process.stdin.close()
        expect(await process.wait(), 0, "the greedy key's exit code")


async def _be_greedy(port: int, token: str, kind: str) -> None:
    answers = itertools.count()
    told_to_stop = asyncio.ensure_future(asyncio.to_thread(sys.stdin.read))
    opening, piece, ending = _KINDS.get(kind, ("", " ", ""))
    arguments = msgspec.Raw((opening + piece * (_SIZE // len(piece)) + ending).encode())
    card = {"name": "Bash", "effect": "write", "environment": "production", "arguments": arguments}

    async def caller() -> None:
        with await Connection.to(port, token) as connection:
            path = None
            while not told_to_stop.done():
                if path is None or kind != _FLOOD:
                    run = await connection.post("/v1/runs", {"task_id": new_key(), "profile": "long"})
                    path = f"/v1/runs/{run['id']}/actions"
                reply = await connection.submit(path, {"name": "get_order"} if kind == _FLOOD else card)
                wanted = b'{"decision":"allow"' if kind == _FLOOD else b'{"decision":"pending"'
                expect(reply.body[: len(wanted)], wanted, reply.body[:300])
                if next(answers) == (2 * _FLOODERS if kind == _FLOOD else 0):
                    print("answered", flush=True)

    await asyncio.gather(*(caller() for _ in range(_SENDERS.get(kind, 2))))


if __name__ == "__main__":
    uvloop.run(_be_greedy(int(sys.argv[1]), *sys.argv[2:]))
