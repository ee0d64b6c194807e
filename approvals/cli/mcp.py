"""`approvals mcp`: an MCP server on standard input and output that gates another one's tool calls."""

import asyncio
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import click

from approvals import AsyncClient
from approvals.adapters.exec.environment import child_environment
from approvals.adapters.mcp.gate import Gate
from approvals.adapters.versions import require_extra
from approvals.cli.agent_options import Seconds, profile_option, purpose_option, task_option


@click.command(context_settings={"allow_interspersed_args": False})
@profile_option
@task_option
@purpose_option
@click.option("--name", help="Call its tools mcp__NAME__TOOL in the policy and on cards, as Claude Code does.")
@click.option(
    "--wait", type=Seconds(), default="3s", show_default=True, help='How long to wait before answering "pending".'
)
@click.option("--trust-annotations", is_flag=True, help="Believe what the server says that its tools do.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VARIABLE", help="For a URL: send a variable's value.")
@click.argument("words", metavar="URL | -- COMMAND...", nargs=-1, required=True)
def command(
    words: tuple[str, ...],
    profile: str,
    task_id: str | None,
    purpose: str | None,
    name: str | None,
    wait: float,
    trust_annotations: bool,
    headers: tuple[str, ...],
) -> None:
    """Put a budget in front of an MCP server. Give this command to the MCP client in place of the server's own."""
    if sys.platform == "win32":
        raise click.ClickException("this needs Linux or macOS. On Windows, run it under WSL.")
    try:
        require_extra("mcp")
    except ImportError as error:
        raise click.ClickException(str(error)) from None
    from approvals.adapters.mcp import links, proxy

    host = _host_of(words)
    if headers and not host:
        raise click.UsageError("--header is for a URL. A command inherits the environment.")
    label = name or host or Path(words[0]).name
    purpose = purpose or f"Tool calls to the MCP server {label} (model spend is not metered)"
    client = AsyncClient(retry_for=1, persist_for=10)
    gate = Gate(client, profile, task_id=task_id, purpose=purpose, process="mcp")
    options = proxy.Options(wait, f"mcp__{name.strip()}__" if name else "", trust_annotations)
    environment = child_environment()
    sent = dict(_header(text, environment) for text in headers)
    upstream = links.to_url(words[0].strip(), sent) if host else links.to_command(words, environment)

    async def serve() -> bool:
        async with upstream as server:
            return await proxy.Proxy(links.to_client(), server, gate, options).serve()

    if not asyncio.run(serve()):
        raise click.ClickException("the MCP server has gone away")


def _host_of(words: tuple[str, ...]) -> str | None:
    """None for a command."""
    if not re.match(r"\s*https?://", words[0], re.IGNORECASE):
        return None
    if words[1:]:
        raise click.UsageError("Put the options before the URL, and nothing after it.")
    try:
        parts = urlsplit(words[0].strip())
        if parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise click.UsageError("The URL must look like https://mcp.example.com/mcp.")


def _header(text: str, environment: dict[str, str]) -> tuple[str, str]:
    """The value comes from a variable, because every user of the machine can see a command line."""
    stated = re.fullmatch(r"\s*([\w-]+)\s*=\s*(\w+)\s*", text, re.ASCII)
    if not stated:
        raise click.UsageError("--header takes a header's name and a variable's, such as Authorization=MCP_AUTH.")
    value = environment.get(stated[2], "").strip()
    if not re.fullmatch("[ -~]+", value):
        raise click.UsageError(f"The variable for {stated[1]} must hold one line of ASCII, and no approvals token.")
    return stated[1], value
