"""What each of Claude Code's tools does, as the fields of an action."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from approvals.adapters.claude_code.transcript import words_before
from approvals.adapters.justifications import as_justification
from approvals.adapters.links import absolute, find_links, paths_in_command, shell_context
from approvals.client.fields import ActionFields, Json
from approvals.values.links import tidy_path

SHELLS = {"Bash", "PowerShell", "Monitor"}
# By the argument that names the file or folder.
FILE_WRITERS = {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
_FILE_READERS = {"Read": "file_path", "LSP": "filePath"}
# By the argument that holds a pattern of file names, which can name a folder too.
_SEARCHES = {"Glob": "pattern", "Grep": "glob"}
_POLLS = {"BashOutput", "TaskOutput", "TaskGet", "TaskList", "ListAgents", "CronList", "ReadNotifications"}
_WORKTREES = {"EnterWorktree", "ExitWorktree"}
# Look-ups, and what changes only the conversation or speaks only to its user.
# The calls of a subagent, skill, workflow or scheduled prompt are gated one by one.
_READS = {
    *("WebFetch", "WebSearch", "ToolSearch", "RefreshMcpTools", "WaitForMcpServers"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"),
    *("Agent", "Task", "Skill", "Workflow", "ScheduleWakeup", "CronCreate", "CronDelete", "KillShell", "TaskStop"),
    *(
        "TodoWrite",
        "TaskCreate",
        "TaskUpdate",
        "EnterPlanMode",
        "ExitPlanMode",
        "ProposeGoal",
        "propose_skills",
        "SubagentHandback",
    ),
    *("AskUserQuestion", "ReportFindings", "StructuredOutput", "PushNotification"),
    *("ShowOnboardingRolePicker", "OfferChromeSetup"),
    *(*_FILE_READERS, *_SEARCHES, *_POLLS),
}
# Tools that can also publish or run something elsewhere: the argument that chooses, and its values that only look.
_LOOK_UPS = {
    "RemoteTrigger": ("action", ("list", "get", "list_runs", "get_run_log")),
    "Artifact": ("action", ("list", "read", "list_types", "status", "list_assets")),
    "Projects": (
        "method",
        ("project_info", "project_read", "project_search", "project_memory_list", "project_memory_read"),
    ),
}
_WILDCARD = re.compile(r"[*?\[{]")


def effect_of(tool: str, arguments: Json) -> str | None:
    """None for an MCP tool, one that is not listed here, or a use that no hook could follow or undo."""
    match tool, arguments:
        case ("Agent" | "Task", {"isolation": "remote"}) | (
            "ExitWorktree",
            {"action": "remove", "discard_changes": True},
        ):
            return None
        case ("ExitWorktree", {"action": "keep"}):
            return "read"
        case "Monitor", {"ws": dict()} if not arguments.get("command"):
            return "read"
        case "CronCreate", {"durable": True}:
            return "write"
    if tool in _LOOK_UPS:
        choice, looks = _LOOK_UPS[tool]
        return "read" if arguments.get(choice) in looks else None
    return "read" if tool in _READS else "write" if tool in {*SHELLS, *FILE_WRITERS, *_WORKTREES} else None


def is_built_in(tool: str) -> bool:
    return effect_of(tool, {}) is not None


def action_fields(event: Json, scope_folders: Iterable[str] = (), *, may_wait: bool = True) -> ActionFields:
    """For a `BEFORE` event. Where it declares nothing, the policy says what the tool does, or a person is asked.

    Unless it `may_wait` for the model's words, it says that they follow.
    """
    tool, arguments = event["tool_name"], dict(event["tool_input"])
    fields = ActionFields(arguments=arguments)
    if effect := effect_of(tool, arguments):
        fields["effect"] = effect
    folder, paths = str(event["cwd"]), []
    if url := _url(tool, arguments):
        fields["destination"] = url
    elif path := _path(tool, arguments):
        paths = [absolute(path, folder)]
        fields["destination"] = paths[0] if find_links(paths, ()) else tidy_path(paths[0])
    if tool in SHELLS and isinstance(arguments.get("command"), str):
        paths = paths_in_command(arguments["command"], folder)
    if links := find_links(paths, scope_folders):
        fields["links"] = links

    # A read seldom gets a card, so it is not held up for the words.
    words = words_before(event, may_wait=may_wait and effect != "read")
    if words is None and not may_wait and effect != "read":
        fields["justification_follows"] = True
    claims = [words or ""]
    if tool in _POLLS:
        fields["kind"] = "poll"
    elif tool in SHELLS:
        # The model words it anew each time, and a command that is asked for again must still claim its approval.
        claims.insert(0, str(arguments.pop("description", None) or ""))
        if tool != "PowerShell":
            fields["shell"] = shell_context(folder)
        if "command_name" in event:
            claims = [f"Loading the skill {event['command_name']} runs this."]
    fields["justification"] = as_justification("\n".join(claims))
    if effect == "write":
        # The model can look at what an edit or a command did, so doing it again is neither in doubt nor already done.
        fields["repeatable"] = True
    return fields


def _url(tool: str, arguments: Json) -> str | None:
    if tool == "Monitor" and arguments.get("ws"):
        return str(arguments["ws"]["url"])
    return str(arguments["url"]) if tool == "WebFetch" else None


def _path(tool: str, arguments: Json) -> str | None:
    """The file or folder that it touches, as typed."""
    if tool in FILE_WRITERS:
        return arguments[FILE_WRITERS[tool]] or "."
    if tool in _FILE_READERS:
        return arguments.get(_FILE_READERS[tool]) or "."
    if tool in _SEARCHES:
        return _searched(arguments.get("path") or ".", arguments.get(_SEARCHES[tool]) or "", is_filter=tool == "Grep")
    # Only a known write gets a destination, or the policy would take an undeclared use for a known one.
    if effect_of(tool, arguments) == "write" and tool not in SHELLS:
        return ".claude/scheduled_tasks.json" if tool == "CronCreate" else arguments.get("path") or "."
    return arguments.get("scriptPath") if tool == "Workflow" else None


def _searched(folder: str, pattern: str, *, is_filter: bool) -> str:
    """The folder and pattern joined, up to the last name that has no wildcard: `~/.ssh/*.pub` searches `~/.ssh`."""
    if is_filter:  # Relative to the folder whatever it begins with, and it may be a list or an exclusion.
        pattern = "" if re.search(r"^!|[\s,]", pattern) else "./" + pattern.lstrip("/")
    names = os.path.expanduser(pattern).split("/")  # noqa: PTH111 (Path.expanduser raises for an unknown user.)
    while names and _WILDCARD.search(names[-1]):
        names.pop()
    return str(Path(folder, "/" if names == [""] and pattern.startswith("/") else "/".join(names)))
