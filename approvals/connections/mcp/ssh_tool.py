"""`ssh_exec`: a command through an SSH connection, as an MCP tool."""

import uuid

from mcp.types import Tool

from approvals.client.comments import approval_note
from approvals.connections.ssh.documents import SshCommand
from approvals.connections.ssh.sender import SshSender
from approvals.mcp_results import Json, tool_text, with_note
from approvals.relay.asker import Asker
from approvals.service.inputs import parse

# The output is kept short, because all of it goes into a model's context.
_MOST_BYTES = 32 * 1024

DEFINITION = Tool(
    name="ssh_exec",
    description="Runs one shell command on a server. It has no terminal and no input, and each call starts afresh.",
    input_schema={
        "type": "object",
        "properties": {
            "command": {"type": "string", "description": "A line for the server's shell."},
            "justification": {"type": "string", "description": "Why it is needed, in case a person is asked."},
        },
        "required": ["connection", "command"],
        "additionalProperties": False,
    },
)


async def call(sender: SshSender, asker: Asker, token: str, arguments: Json) -> Json:
    # Under an operation of its own, a repeat after a grant is put to a person, and never skipped unseen.
    asked = parse(SshCommand, {"operation": uuid.uuid4().hex} | arguments)
    decision = await sender.send(asker, asked, token, _MOST_BYTES)
    result = decision.result
    assert result is not None
    ending = f"Ended by the signal {result.signal}." if result.signal else f"Exit status {result.exit_status}."
    outputs = (
        f"{name}:\n{one.text}" for name, one in (("stdout", result.stdout), ("stderr", result.stderr)) if one.text
    )
    response = tool_text("\n".join([result.message or ending, *outputs]), is_error=result.exit_status != 0)
    return with_note(response, approval_note(decision.comment, decision.arguments))
