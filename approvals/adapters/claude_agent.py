"""The Claude Agent SDK's `query(prompt=..., options=guard(options))`."""

import asyncio
import dataclasses
import os
from functools import partial
from typing import Any

from approvals.adapters.versions import require_extra

require_extra("claude-agent")

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from approvals import ApprovalsError, AsyncAction, AsyncRun, Run, current_run
from approvals.adapters.claude_code.events import (
    AFTER,
    BEFORE,
    PROMPT,
    actor_of,
    allowance,
    ask_with_justification_if_needed,
    call_id_of,
    fields_to_ask,
    refusal,
    settlements,
)
from approvals.adapters.claude_code.providers import PROVIDER_SWITCHES
from approvals.adapters.claude_code.sdk_sessions import GatedSessions
from approvals.adapters.gating import CallGuard, Declarations, settle
from approvals.adapters.sub_agents import run_of
from approvals.client.api import Request
from approvals.client.edits import following_edits
from approvals.client.fields import Json

# The host gives up on a hook only after the client has: at the deadline, plus its longest retrying.
_SPARE_S = 300
_TOKENS = ("APPROVALS_TOKEN", "APPROVALS_USER_TOKEN")
_WAYS_ROUND_THE_GATEWAY = ("ANTHROPIC_API_KEY", "ANTHROPIC_UNIX_SOCKET", *PROVIDER_SWITCHES)
# Without this, an address, key or provider in any of the user's settings files wins over the environment.
_IGNORE_SETTINGS_FILES = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}


def guard(
    options: ClaudeAgentOptions | None = None,
    run: Run | AsyncRun | None = None,
    *,
    declare: Declarations | None = None,
    models: bool = True,
) -> ClaudeAgentOptions:
    """A copy of `options` that asks before each tool call. No hook sees a model call, so those use the gateway.

    No settings file overrides that, and an installed hook leaves the session alone, so each call counts once. With
    `models=False` the agent keeps its own credentials, and its model calls are not metered. The SDK's own permissions
    still apply. A subagent gets a child run named after its type, and has its tool calls denied once that stops.
    """
    options, core = options or ClaudeAgentOptions(), (run or current_run()).as_async()
    calls = _Calls(CallGuard(core, declare))
    hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
    before = HookMatcher(hooks=[calls.before], timeout=core.remaining + _SPARE_S, on_failure="block")
    after = HookMatcher(hooks=[calls.after], timeout=_SPARE_S)
    prompt = HookMatcher(hooks=[calls.prompt])
    for event, matcher in {PROMPT: prompt, **dict.fromkeys(BEFORE, before), **dict.fromkeys(AFTER, after)}.items():
        hooks[event] = [*hooks.get(event, ()), matcher]
    env = dict.fromkeys(_withheld(), "") | options.env | (_through_gateway(core) if models else {})
    return dataclasses.replace(options, hooks=hooks, env=env | calls.sessions.environment)


def _withheld() -> set[str]:
    """The agent's shell inherits the environment, and must get nothing with which to open runs or answer cards."""
    settings = {name for name in os.environ if name.upper().startswith("APPROVALS_")}
    return {*_TOKENS, *settings} - {"APPROVALS_URL"}


def _through_gateway(run: AsyncRun) -> dict[str, str]:
    settings = run._api.settings
    token = run.token or (settings.token if settings.token_run_id else None)
    if not token:
        raise ApprovalsError("The gateway needs the run's own token. Open the run here, or pass models=False.")
    gateway = {"ANTHROPIC_BASE_URL": f"{settings.url}/gateway/anthropic", "ANTHROPIC_AUTH_TOKEN": token}
    return dict.fromkeys(_WAYS_ROUND_THE_GATEWAY, "") | gateway | _IGNORE_SETTINGS_FILES


class _Calls:
    def __init__(self, call_guard: CallGuard) -> None:
        self._call_guard = call_guard
        self._unsettled: dict[str, AsyncAction] = {}
        self._scope_folders: list[str] | None = None
        self.sessions = GatedSessions()

    async def prompt(self, event: Any, *_: object) -> Any:
        self.sessions.claim(event)
        return {}

    async def before(self, event: Any, *_: object) -> Any:
        try:
            self.sessions.claim(event)
            run = await run_of(self._call_guard.current(), actor_of(event))
            if self._scope_folders is None:
                self._scope_folders = (await run._api.call(Request("GET", "/v1/key")))["folders"]
            return await following_edits(partial(self._ask, run, event, self._scope_folders))
        except Exception as error:
            return refusal(event, error)

    async def _ask(self, run: AsyncRun, event: Json, scope_folders: list[str], changes: Json) -> Json:
        if changes:
            self._call_guard.check_editable(event["tool_name"])

        async def ask_once(may_wait: bool) -> AsyncAction:
            fields = await asyncio.to_thread(fields_to_ask, event, changes, scope_folders, may_wait=may_wait)
            return await self._call_guard.ask(run, event["tool_name"], dict(fields))

        action = self._unsettled[call_id_of(event)] = await ask_with_justification_if_needed(ask_once)
        return allowance(event, action.comment, changes)

    async def after(self, event: Any, *_: object) -> Any:
        ended: dict[str, Json] = settlements(event, self._unsettled)
        for action, settlement in [(self._unsettled.pop(call_id), ending) for call_id, ending in ended.items()]:
            await settle(action, settlement)
        return {}
