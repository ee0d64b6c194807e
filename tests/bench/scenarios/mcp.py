"""What the MCP proxy adds to a tool call.

The proxy is another process, so the service's time is taken to be that of a like guarded call made in between.
"""

import sys
from functools import partial
from time import perf_counter

import mcp
from mcp.server.mcpserver import MCPServer

from tests.bench.agents import Agent
from tests.bench.figures import Figure, at_most, median_ms
from tests.bench.plan import Plan
from tests.bench.servers import ROOT, ReportedTotals
from tests.bench.wire import expect, new_key
from tests.bench.workload import Step
from tests.commands import APPROVALS, clean_environment


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server() as server:
        variables = {"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.site.key, "PYTHONPATH": str(ROOT)}
        environment, desk = clean_environment(plan.folder(), **variables), [sys.executable, "-m", __name__]
        direct, proxied = (
            mcp.Client(mcp.StdioServerParameters(command=words[0], args=words[1:], env=environment))
            for words in (desk, [*APPROVALS, "mcp", "--profile", "long", "--", *desk])
        )
        async with direct, proxied:
            with await Agent.of(server) as agent:
                await agent.open(profile="long")
                server.site.told.runs += 1
                calls = partial(_added_ms, direct, proxied, agent, server.site.told)
                await calls(5)
                [added] = await plan.interleave(partial(calls, plan.size(100, 10)))
    return [Figure("The MCP proxy adds to a call, apart from the service's time", added, "ms", at_most(0.7))]


async def _added_ms(direct: mcp.Client, proxied: mcp.Client, agent: Agent, told: ReportedTotals, count: int) -> float:
    alone, through, service = [], [], []
    for _ in range(count):
        arguments = {"order": new_key()}
        for client, times in ((direct, alone), (proxied, through)):
            began = perf_counter()
            result = await client.call_tool("get_order", arguments)
            times.append(perf_counter() - began)
            expect(result.content[0].text, get_order(**arguments))
        told.actions += 1
        began = perf_counter()
        await agent.guarded(Step({"name": "get_order", "arguments": arguments}, {"outcome": "succeeded"}))
        service.append(perf_counter() - began)
    return median_ms(through) - median_ms(alone) - median_ms(service)


def get_order(order: str) -> str:
    return f"Order {order} has shipped."


if __name__ == "__main__":
    desk_server = MCPServer("desk", log_level="CRITICAL")
    desk_server.tool()(get_order)
    desk_server.run()
