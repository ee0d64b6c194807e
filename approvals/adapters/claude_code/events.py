"""Claude Code's hook events and their answers, with no I/O: `approvals hook` and the Agent SDK adapter share them.

An allowed call is answered `{}`, never "allow", which would skip the host's own permission prompt.
"""

import hashlib
import json
from collections.abc import Iterable

from approvals.adapters.claude_code.tools import FILE_WRITERS, SHELLS, only_reads
from approvals.client.errors import ApprovalsError, Denied, Pending
from approvals.client.fields import Json

BEFORE = "PreToolUse"
AFTER = ("PostToolUse", "PostToolUseFailure", "PostToolBatch")


def refusal(error: BaseException) -> Json:
    """The answer to a PreToolUse event that was not allowed. All but a refusal of this one call ends the loop too."""
    reason = str(error) if isinstance(error, ApprovalsError) else f"The approvals hook failed ({type(error).__name__})."
    decision = {"hookEventName": BEFORE, "permissionDecision": "deny", "permissionDecisionReason": reason}
    # Without the denial beside it, a stop still lets the tool run.
    stop = {} if isinstance(error, Denied | Pending) else {"continue": False, "stopReason": reason}
    return {"hookSpecificOutput": decision, **stop}


def settlements(event: Json, unsettled: Iterable[str]) -> dict[str, Json]:
    """What one of the `AFTER` events says of the allowed calls that are still `unsettled`, by `tool_use_id`."""
    if event["hook_event_name"] == "PostToolBatch":
        # A call that ran has had its own event by now. One that the host refused after all gets none.
        ended = {call["tool_use_id"]: {"outcome": "not_executed"} for call in event["tool_calls"]}
    else:
        ended = {event["tool_use_id"]: {"outcome": _outcome(event), "result_digest": _result_digest(event)}}
    return {call_id: ended[call_id] for call_id in unsettled if call_id in ended}


def _outcome(event: Json) -> str:
    if event["hook_event_name"] == "PostToolUse":
        return "succeeded"
    tool = event["tool_name"]
    ran_to_its_end = tool in FILE_WRITERS or (tool in SHELLS and str(event.get("error")).startswith("Exit code"))
    return "failed" if only_reads(tool) or (ran_to_its_end and not event.get("is_interrupt")) else "unknown"


def _result_digest(event: Json) -> str:
    """New whenever the call, its result or the user's prompt is, and each of those is progress."""
    result = event.get("tool_response", event.get("error"))
    if isinstance(result, dict):
        result = {name: value for name, value in result.items() if not name.startswith("duration")}
    arguments = {name: value for name, value in event["tool_input"].items() if name != "description"}
    seen = [event.get("prompt_id"), event["tool_name"], arguments, result]
    return hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()
