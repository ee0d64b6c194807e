"""One tool call through an MCP connection: ask, send it once, settle."""

import hashlib
import re
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from approvals.client.comments import approval_note
from approvals.connections.asking import admit_as_edited, refuse_own_token
from approvals.connections.cache import CachedConnection, ConnectionCache
from approvals.connections.mcp.upstream import Upstream
from approvals.enforcer.codes import Outcome
from approvals.enforcer.intent import Intent, reference_in
from approvals.enforcer.requests import ActionRequest
from approvals.mcp_results import Json, outcome_of, tool_error, with_note
from approvals.relay.asker import Asker
from approvals.relay.cutoff import hang_up
from approvals.relay.relay import Relay
from approvals.service.inputs import parse
from approvals.values.changes import merged

# A tool's name has no character that a rule and a server could read differently.
TOOL_NAME = re.compile(r"mcp__([a-z0-9]+(?:[_-][a-z0-9]+)*)__([\w./-]{1,128})", re.ASCII)


class McpSender:
    def __init__(self, relay: Relay, connections: ConnectionCache) -> None:
        self._relay, self._connections = relay, connections

    async def send(self, asker: Asker, token: str, name: str, tool: str, arguments: Json) -> Json:
        """A `Refusal` means that nothing was sent."""
        refuse_own_token(token, [tool, arguments])
        return await self._connections.use(name, ("mcp",), partial(self._send, asker, tool, arguments))

    async def _send(self, asker: Asker, tool: str, arguments: Json, cached: CachedConnection) -> Json:
        relay, connection = self._relay, cached.record
        fields = {
            "name": f"mcp__{connection.name}__{tool}",
            "destination": connection.target.address,
            "environment": connection.environment,
            "arguments": arguments,
            # As in the proxy: a repeat after a grant is put to a person, and never skipped unseen.
            "operation": uuid.uuid4().hex,
            "connection": {"name": connection.name},
        }
        (decision, intent), changes = await admit_as_edited(relay, asker, parse(ActionRequest, fields), connection)
        call = _McpCall(
            Upstream(connection, cached.credentials, relay.outbound), tool, merged(arguments, changes or {}), intent
        )
        # A write whose caller has left is seen through, or nobody would know what became of it.
        fault = await relay.carry_out(decision, call, *([] if intent.writes else [hang_up(asker.waiting.until_gone)]))
        response = call.upstream.response
        if response is None or "error" in response:
            words = fault.message if fault else f"{connection.name} answered: {(response or {})['error']['message']}"
            became = {"unknown": " It may have taken effect.", "not_executed": " Nothing was done."}
            response = tool_error(words + became.get(call.outcome, ""))
        return with_note(response, approval_note(decision.comment, changes))


class _McpCall:
    def __init__(self, upstream: Upstream, tool: str, arguments: Json, intent: Intent) -> None:
        self.upstream, self._tool, self._arguments, self._intent = upstream, tool, arguments, intent

    async def make(self) -> None:
        await self.upstream.call_tool(self._tool, self._arguments)

    @property
    def outcome(self) -> Outcome:
        if not self.upstream.has_sent_a_call:
            return "not_executed"
        outcome = outcome_of(self.upstream.response) if self.upstream.response else "unknown"
        return "failed" if outcome == "unknown" and not self._intent.writes else outcome

    def settlement(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"outcome": self.outcome}
        if result := (self.upstream.response or {}).get("result"):
            fields["result_digest"] = hashlib.sha256(msgspec.json.encode(result)).hexdigest()
            if self.outcome == "succeeded" and any(rule.reference_from for rule in self._intent.rules.values()):
                with suppress(ValueError, LookupError, RecursionError):
                    document = result.get("structuredContent") or msgspec.json.decode(result["content"][0]["text"])
                    fields["reference"] = reference_in(self._intent, document)
        return fields
