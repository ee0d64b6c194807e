"""Claude Code's hook events and their answers, with no I/O: `approvals hook` and the Agent SDK adapter share them.

An allowed call is never answered "allow", which would skip the host's own permission prompt.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable, Collection, Iterable

from approvals.adapters.claude_code.tools import FILE_WRITERS, SHELLS, action_fields, effect_of
from approvals.adapters.operations import operation_of
from approvals.adapters.sub_agents import Actor
from approvals.client.comments import approval_note
from approvals.client.edits import CannotEdit
from approvals.client.errors import ApiError, ApprovalsError, ChildStopped, Denied, Pending
from approvals.client.fields import ActionFields, Json
from approvals.client.settling import AsyncAction
from approvals.values.changes import merged

PROMPT, BATCH, END = "UserPromptSubmit", "PostToolBatch", "SessionEnd"
# A shell command in the text of a skill or slash command runs as that is loaded, and is no tool call.
SKILL_COMMAND = "PreSkillShellCommand"
BEFORE = ("PreToolUse", SKILL_COMMAND)
AFTER = ("PostToolUse", "PostToolUseFailure", BATCH, "Stop")


def reason_of(error: BaseException) -> str:
    return str(error) if isinstance(error, ApprovalsError) else f"The approvals hook failed ({type(error).__name__})."


def refusal(event: Json, error: BaseException) -> Json:
    """The answer to a `BEFORE` event that was not allowed. Unless it is for one call or subagent, it ends the loop."""
    reason, name = reason_of(error), event.get("hook_event_name", BEFORE[0])
    decision = {"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reason}
    # Without the denial beside it, a stop still lets the tool run.
    stop = {} if isinstance(error, Denied | Pending | ChildStopped) else {"continue": False, "stopReason": reason}
    return {"hookSpecificOutput": decision, **stop}


def allowance(event: Json, comment: str | None, changes: Json) -> Json:
    """The answer to a `BEFORE` event that was allowed. Only a tool call's answer can speak to the model."""
    note, name = approval_note(comment, changes), event["hook_event_name"]
    if not note or name == SKILL_COMMAND:
        return {}
    edited = {"updatedInput": merged(event["tool_input"], changes)} if changes else {}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": note, **edited}}


def fields_to_ask(event: Json, changes: Json, scope_folders: Iterable[str], *, may_wait: bool) -> ActionFields:
    """For a `BEFORE` event. Destination and links follow the edited input, and the operation follows the original."""
    if changes and event["hook_event_name"] == SKILL_COMMAND:
        raise CannotEdit("a skill's command runs only as it is written")
    fields = action_fields(
        event | {"tool_input": merged(event["tool_input"], changes)}, scope_folders, may_wait=may_wait
    )
    fields["operation"] = operation_of(event["tool_use_id"], event["tool_name"], event["tool_input"])
    return fields


async def ask_with_justification_if_needed(ask: Callable[[bool], Awaitable[AsyncAction]]) -> AsyncAction:
    """A justification is slow to read, and only a card shows it. `ask` is told whether it may wait for one."""
    try:
        return await ask(False)
    except ApiError as refusal:
        if refusal.code != "needs_justification":
            raise
    return await ask(True)


def actor_of(event: Json) -> Actor:
    """Subagents of one type share a child run. A session started with `--agent` has a type too, but no `agent_id`."""
    return Actor(str(event.get("agent_type") or "subagent"), is_sub_agent=True) if event.get("agent_id") else Actor()


def call_id_of(event: Json) -> str:
    """For a `BEFORE` event. The id of a skill's command begins with that of the call or prompt that loads it."""
    is_typed = event["hook_event_name"] == SKILL_COMMAND and event.get("invoked_by") == "user"
    return f"{event.get('prompt_id')}:{event['tool_use_id']}" if is_typed else str(event["tool_use_id"])


def call_digest(event: Json) -> str:
    """The same for each attempt at one call."""
    return hashlib.sha256(json.dumps(_call(event), sort_keys=True).encode()).hexdigest()


def _call(event: Json) -> list[object]:
    return [event["tool_name"], {name: value for name, value in event["tool_input"].items() if name != "description"}]


def settlements(event: Json, unsettled: Collection[str]) -> dict[str, Json]:
    """What one of the `AFTER` events says of the allowed calls that are still `unsettled`, by `call_id_of`."""
    name = event["hook_event_name"]
    if name == BATCH:
        # A call that ran has had its own event by now. One that the host refused after all gets none.
        ended = {call["tool_use_id"]: {"outcome": "not_executed"} for call in event["tool_calls"]}
    elif name == "Stop":
        ended = _skill_commands(unsettled, event.get("prompt_id"), "succeeded")
    else:
        ended = _skill_commands(unsettled, event["tool_use_id"], "succeeded" if name == "PostToolUse" else "unknown")
        ended[event["tool_use_id"]] = {"outcome": _outcome(event), "result_digest": _result_digest(event)}
    return {call_id: ended[call_id] for call_id in unsettled if call_id in ended}


def _skill_commands(unsettled: Collection[str], loader_id: str | None, outcome: str) -> dict[str, Json]:
    """No event reports them, but a skill loads only if they all succeed. Their unseen output counts as new."""
    loaded = [call_id for call_id in unsettled if call_id.startswith(f"{loader_id}:")]
    return {call_id: {"outcome": outcome, "result_digest": call_id} for call_id in loaded}


def _outcome(event: Json) -> str:
    if event["hook_event_name"] == "PostToolUse":
        return "succeeded"
    tool = event["tool_name"]
    ran_to_its_end = tool in FILE_WRITERS or (tool in SHELLS and str(event.get("error")).startswith("Exit code"))
    was_read = effect_of(tool, event["tool_input"]) == "read"
    return "failed" if was_read or (ran_to_its_end and not event.get("is_interrupt")) else "unknown"


def _result_digest(event: Json) -> str:
    """New whenever the call, its result or the user's prompt is, and each of those is progress."""
    result = event.get("tool_response", event.get("error"))
    if isinstance(result, dict):
        result = {name: value for name, value in result.items() if not name.startswith("duration")}
    seen = [event.get("prompt_id"), *_call(event), result]
    return hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()
