"""A command through an SSH connection against OpenSSH's own client, and a tool through `/mcp` against its server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.manage import add_connection
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.bench.agents import Agent
from tests.bench.figures import Figure, median_ms, ratio
from tests.bench.plan import Plan
from tests.bench.servers import Installation, ReportedTotals, install_with
from tests.bench.wire import expect, new_key
from tests.connections.help_desk import DESK_KEY, help_desk
from tests.connections.ssh_server import SSHD, SshServer, ssh_server

_PROFILE = """
[profiles.remote]
max_actions = 100000
max_time = "1h"
max_cost_usd = "25.00"
connections = ["web1", "desk"]
tools = [{ match = "mcp__desk__read_ticket", effect = "read" }]
"""


async def measure(plan: Plan) -> list[Figure]:
    if not SSHD.exists():
        return [Figure("A command through an SSH connection, median", [], "ms", absent="OpenSSH is not installed")]
    count = plan.size(20, 3)
    with ssh_server(plan.folder()) as sshd, help_desk() as desk:
        site, desk_url = _install(plan, sshd, f"{desk.url}/mcp"), f"{desk.url}/mcp"
        async with (
            plan.server(site) as server,
            _mcp_client(f"{server.url}/mcp", site.key) as ours,
            _mcp_client(desk_url, DESK_KEY) as its,
        ):
            site.told.add(runs=1)
            with await Agent.of(server) as agent:
                await agent.open(profile="remote")
                commands, openssh, tools, direct = await plan.interleave(
                    partial(_commands_ms, agent, site.told, count),
                    partial(_openssh_ms, sshd, count),
                    partial(_tools_ms, ours, "mcp__desk__read_ticket", site.told, count),
                    partial(_tools_ms, its, "read_ticket", ReportedTotals(), count),
                )
    return [
        Figure("A command through an SSH connection, median", commands, "ms"),
        ratio("That against OpenSSH's own client", commands, openssh),
        Figure("`/mcp` adds to a tool call, median", [one - two for one, two in zip(tools, direct, strict=True)], "ms"),
    ]


def _install(plan: Plan, sshd: SshServer, desk_url: str) -> Installation:
    site = install_with(_PROFILE, plan.folder())
    with Service(site.environ) as service:
        for fields, secret in [
            ({"name": "web1", "ssh": sshd.address(), "host_key": sshd.host.public}, sshd.user.private),
            ({"name": "desk", "mcp": desk_url}, DESK_KEY),
        ]:
            service.write(add_connection, Operator(), parse(NewConnection, fields), secret)
    return site


@asynccontextmanager
async def _mcp_client(url: str, token: str) -> AsyncIterator[mcp.Client]:
    headers = {"Authorization": f"Bearer {token}", "X-Approvals-Task": new_key(), "X-Approvals-Profile": "remote"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


async def _commands_ms(agent: Agent, told: ReportedTotals, count: int) -> float:
    times = []
    for _ in range(count):
        word, began = new_key(), perf_counter()
        asked = {"connection": "web1", "command": f"echo {word}"}
        answer = await agent.connection.post(f"/v1/runs/{agent.run['id']}/ssh", asked)
        times.append(perf_counter() - began)
        expect(answer["result"]["stdout"]["text"], f"{word}\n", answer)
    told.add(actions=count)
    return median_ms(times)


async def _openssh_ms(sshd: SshServer, count: int) -> float:
    key, known = sshd.home / "user_key", sshd.home / "known_hosts"
    key.touch(0o600)
    key.write_text(sshd.user.private)
    known.write_text(f"[127.0.0.1]:{sshd.port} {sshd.host.public}\n")
    ssh = ["/usr/bin/ssh", "-F", "none", "-i", key, f"-oUserKnownHostsFile={known}", "-oIdentitiesOnly=yes"]
    times = []
    for _ in range(count):
        word, began = new_key(), perf_counter()
        command = [*ssh, f"ssh://{sshd.address()}", f"echo {word}"]
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, env={})
        expect((await process.communicate())[0].decode(), f"{word}\n")
        times.append(perf_counter() - began)
    return median_ms(times)


async def _tools_ms(client: mcp.Client, name: str, told: ReportedTotals, count: int) -> float:
    times = []
    for _ in range(count):
        number, began = int(new_key()[:8], 16), perf_counter()
        result = await client.call_tool(name, {"number": number})
        times.append(perf_counter() - began)
        expect(result.content[0].text, f"Ticket {number}: checkout fails.")
    told.add(actions=count)
    return median_ms(times)
