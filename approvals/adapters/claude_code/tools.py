"""What each of Claude Code's tools does, as the fields of an action."""

import os
from pathlib import Path

from approvals.adapters.operations import operation_of
from approvals.client.fields import ActionFields, Json

SHELLS = {"Bash", "PowerShell", "Monitor"}
# By the argument that names the file or folder.
FILE_WRITERS = {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
_FILE_READERS = {"Read": "file_path", "Glob": "path", "Grep": "path", "LSP": "filePath"}
_POLLS = {"BashOutput", "TaskOutput", "TaskGet", "TaskList", "ListAgents", "CronList"}
_WRITES = SHELLS | {"EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "KillShell", "TaskStop"}
# Look-ups, and what changes only the conversation. The calls of a subagent, skill or workflow are gated one by one.
_READS = {
    *("WebFetch", "WebSearch", "ToolSearch", "ListMcpResourcesTool", "ReadMcpResourceTool"),
    *("Agent", "Task", "Skill", "Workflow", "ScheduleWakeup"),
    *("TodoWrite", "TaskCreate", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"),
    *("AskUserQuestion", "ReportFindings", "StructuredOutput"),
}


def only_reads(tool: str) -> bool:
    return tool in _READS or tool in _FILE_READERS or tool in _POLLS


def is_built_in(tool: str) -> bool:
    return only_reads(tool) or tool in _WRITES or tool in FILE_WRITERS


def action_fields(event: Json, run_id: str) -> ActionFields:
    """For a PreToolUse event. An MCP tool, or one not listed here, declares nothing: the policy says what it does."""
    tool, arguments = event["tool_name"], dict(event["tool_input"])
    fields = ActionFields(arguments=arguments, operation=operation_of(event["tool_use_id"], tool, event["tool_input"]))
    if only_reads(tool):
        fields["effect"] = "read"
    elif is_built_in(tool):
        fields["effect"] = "write"

    if tool in _POLLS:
        fields["kind"] = "poll"
    elif tool in SHELLS:
        # The model words it anew each time, and a command that is asked for again must still claim its approval.
        fields["justification"] = arguments.pop("description", None)
    elif tool == "WebFetch":
        fields["destination"] = arguments["url"]
    elif tool in _FILE_READERS:
        fields["destination"] = _real_path(event, arguments.get(_FILE_READERS[tool]) or ".")
    elif tool in FILE_WRITERS:
        fields["destination"] = _real_path(event, arguments[FILE_WRITERS[tool]])
        # The model can read a file back, so an edit that is made again is neither in doubt nor already done.
        fields["idempotency_token"] = run_id
    return fields


def _real_path(event: Json, path: str) -> str:
    """With links followed, so that a link inside the scope does not lead out of it."""
    return os.path.realpath(Path(event["cwd"], Path(path).expanduser()))
