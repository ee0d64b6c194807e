"""All the time that Claude Code waits for our hooks around one tool call, beside cc-safety-net's one hook.

The hooks are those that `hook install` writes, run through a shell as Claude Code runs them. No command is ever run.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

from tests.bench.figures import Figure, at_most, median_ms, ratio
from tests.bench.plan import Plan
from tests.bench.servers import ReportedTotals
from tests.bench.wire import expect, new_key
from tests.cli.hook_host import InstalledHost
from tests.commands import clean_environment


async def measure(plan: Plan) -> list[Figure]:
    peer, count = plan.peers and plan.peers / "node_modules/.bin/cc-safety-net", plan.size(15, 3)
    async with plan.server() as server:
        told = server.site.told
        hosts = [InstalledHost(server.url, server.site.key, plan.folder(), "--profile", "long") for _ in range(3)]
        with hosts[0] as ours, hosts[1] as earlier, hosts[2] as alone:
            # As the first release installed it, and as it runs where no standby may be used.
            plain = {"command": f"{sys.executable} -P -m approvals hook --profile long"}
            earlier.handlers = dict.fromkeys(earlier.handlers, plain)
            del alone.environment["CLAUDE_PROJECT_DIR"]
            for host in hosts:
                host.session_id = new_key()
                expect(host.send("UserPromptSubmit"), {})
                told.runs += 1
                await _ours(host, told, 2)
            sides = [partial(_ours, host, told, count) for host in hosts]
            new, old, slow, theirs = await plan.interleave(*sides, partial(_theirs, peer, ours, plan.folder(), count))
    return [
        Figure("Claude Code waits for our hooks around one tool call, median", new, "ms"),
        Figure("It waits for cc-safety-net's one hook, median", theirs, "ms"),
        ratio("Our hooks against cc-safety-net's", new, theirs, at_most(0.5)),
        ratio("The same, as the first release installed them", old, theirs),
        ratio("The same, with no standby process", slow, theirs),
    ]


def _call(host: InstalledHost) -> dict:
    """A routine command, which the transcript does not show yet."""
    transcript = host.home / "transcript.jsonl"
    transcript.touch()
    return host.call("Bash", command=f"pytest -q tests/{new_key()} | tail -5") | {"transcript_path": str(transcript)}


async def _ours(host: InstalledHost, told: ReportedTotals, count: int) -> float:
    times = []
    for _ in range(count):
        call, waited = _call(host), 0.0
        ended = call | {"tool_response": {"stdout": "1 passed"}}
        for event, fields in (("PreToolUse", call), ("PostToolUse", ended), ("PostToolBatch", {"tool_calls": [ended]})):
            began = perf_counter()
            expect(host.send(event, **fields), {})
            waited += 0 if host.handlers[event].get("async") else perf_counter() - began
        times.append(waited)
        told.actions += 1
    return median_ms(times)


async def _theirs(peer: Path | None, host: InstalledHost, home: Path, count: int) -> float | None:
    if not (peer and peer.exists()):
        return None

    def answer(call: dict) -> str:
        event, variables = host.event("PreToolUse", **call), clean_environment(home)
        command = f"{peer} hook --claude-code"
        return subprocess.check_output(command, shell=True, input=event, env=variables, cwd=host.home, text=True)

    denial = json.loads(answer(host.call("Bash", command="git reset --hard")))
    expect(denial["hookSpecificOutput"]["permissionDecision"], "deny")
    times = []
    for _ in range(count):
        call, began = _call(host), perf_counter()
        expect(answer(call), "")
        times.append(perf_counter() - began)
    return median_ms(times)
