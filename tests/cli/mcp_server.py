"""A real MCP server for the proxy to stand in front of. Its two main tools act on the desk at DESK_URL."""

import json
import os
import urllib.request
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp.types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    InputRequiredResult,
    ToolAnnotations,
)
from pydantic import Field


def desk_server(desk_url):
    server = MCPServer("desk", log_level="CRITICAL")

    def do(name, order, **more):
        with urllib.request.urlopen(f"{desk_url}/{name}", json.dumps({"order": order, **more}).encode()) as reply:
            return reply.read().decode()

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def look_up(order: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Order"})]) -> str:
        return do("look_up", order)

    @server.tool()
    def refund(order: int, amount: str) -> str:
        return do("refund", order, amount=amount)

    @server.tool()
    async def hang(ctx: Context) -> str:
        await ctx.report_progress(1)
        await anyio.sleep_forever()

    @server.tool()
    def fail() -> str:
        raise RuntimeError("The ledger is locked.")

    @server.tool()
    def surroundings(ctx: Context) -> str:
        request = ctx.request_context.request
        return json.dumps(dict(request.headers if request else os.environ))

    @server.tool()
    async def confirm(ctx: Context) -> str | InputRequiredResult:
        await ctx.report_progress(1)
        schema = {"type": "object", "properties": {"word": {"type": "string"}}}
        if ctx.protocol_version < "2026":
            return (await ctx.session.elicit_form("Sure?", schema, ctx.request_id)).content["word"]
        if ctx.input_responses:
            return ctx.input_responses["sure"].content["word"]
        question = ElicitRequest(params=ElicitRequestFormParams(message="Sure?", requested_schema=schema))
        return InputRequiredResult(input_requests={"sure": question}, request_state="asked")

    signed_in = []

    @server.tool()
    def send_file() -> str:
        if signed_in:
            return "Sent"
        signed_in.append(True)
        page = ElicitRequestURLParams(message="Sign in", url="https://desk.example.com/in", elicitation_id="in")
        raise UrlElicitationRequiredError([page])

    @server.tool()
    async def confirm_then_hang(ctx: Context) -> str:
        await confirm(ctx)
        await anyio.sleep_forever()

    @server.tool()
    async def pay_on_a_page(ctx: Context, seconds: float) -> str:
        await ctx.session.elicit_url("Pay", "https://desk.example.com/pay", "pay", ctx.request_id)
        await anyio.sleep(seconds)
        await ctx.session.send_elicit_complete("pay", ctx.request_id)
        return "Paid"

    @server.resource("desk://hours")
    def hours() -> str:
        return "9 to 5"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Greet {name}."

    return server


if __name__ == "__main__":
    desk_server(os.environ.get("DESK_URL")).run()
