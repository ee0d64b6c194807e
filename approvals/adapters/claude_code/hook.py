"""One hook event of one conversation. Any process may get the next event, so what links them is kept in files."""

import hashlib
import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic, sleep

from approvals import ApiError, ApprovalsError, AsyncAction, AsyncRun, Client, Run, RunStopped, Unsettled
from approvals.adapters.claude_code.events import (
    AFTER,
    BEFORE,
    END,
    PROMPT,
    actor_of,
    allowance,
    ask_with_justification_if_needed,
    call_digest,
    call_id_of,
    fields_to_ask,
    settlements,
)
from approvals.adapters.sub_agents import run_of
from approvals.client.edits import following_edits
from approvals.client.fields import Json
from approvals.client.state import RunState
from approvals.client.transport import block_on

EVENTS = (PROMPT, *BEFORE, *AFTER, END)
# Past the wait for a person, the hook gives up after this long, and the host after twice as long.
SPARE_S = 10
# An identical call that is still open after this long is really running.
_IDENTICAL_CALL_WAIT_S = 1
# A model call comes before any tool call, so behind the gateway the run is already open, under the gateway's purpose.
UNMETERED = "Claude Code (model spend is not metered)"


def check_profile(client: Client, profile: str) -> None:
    """Raises unless the service answers, accepts the token, and would open a run of the profile for it."""
    permitted = client.request("GET", "/v1/key")["profiles"]
    # A run token's run is open already, whatever its profile.
    if profile.strip().lower() not in permitted and not client._core._api.settings.token_run_id:
        raise ApprovalsError(f"This key cannot open the profile {profile!a}. It may open: {', '.join(permitted)}.")


class Conversation:
    def __init__(self, client: Client, profile: str, event: Json) -> None:
        self._client, self._profile, self._event = client, profile, event
        self._task_id = f"claude-code:{event['session_id']}"
        self._turn_id = [event.get("prompt_id"), client._core._api.settings.token_run_id]
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self._folder = state / "approvals/claude-code" / _file_name(f"{client.url} {self._task_id}")

    def handle(self, wait: float) -> Json:
        """Returns the event's answer, and from a `BEFORE` event only if the call is allowed."""
        name = self._event["hook_event_name"]
        if name in BEFORE:
            return self._ask(wait)
        if name == PROMPT:
            # When a later hook ends the turn, `claude -p` does not print why. It does print why a prompt is refused.
            check_profile(self._client, self._profile)
        elif name in AFTER:
            calls = self._open_calls()
            self._settle(calls, settlements(self._event, calls))
        elif name == END:
            calls = self._open_calls()
            self._settle(calls, {call_id: {"outcome": "unknown"} for call_id in calls})
            # The run stays open: a resumed conversation meets the same budget.
            for known in ("run", "turn"):
                (self._folder / known).unlink(missing_ok=True)
            with suppress(OSError):
                self._folder.rmdir()
        return {}

    def _ask(self, wait: float) -> Json:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._wait_for_identical_calls(call_digest(self._event))
        wait_until, turn = monotonic() + wait, self._known_turn()
        if turn is None:
            return self._ask_in(self._begin_turn(), wait_until)
        try:
            return self._ask_in(turn, wait_until)
        except RunStopped as stop:
            # A person may have granted a fresh run since the last call.
            if stop.run_id != turn["run"]["id"] or not stop.may_go_on:
                raise
            if (turn := self._begin_turn())["run"]["status"] != "running":
                raise
        return self._ask_in(turn, wait_until)

    def _known_turn(self) -> Json | None:
        """What was looked up for the prompt's first call, so that each later one is a single request."""
        with suppress(FileNotFoundError, ValueError):
            turn: Json = json.loads((self._folder / "turn").read_bytes())
            if self._event.get("prompt_id") and (turn["id"], turn["run"]["status"]) == (self._turn_id, "running"):
                return turn
        return None

    def _begin_turn(self) -> Json:
        run = self._known_run() or self._open_run()
        turn = {
            "id": self._turn_id,
            "run": run.data,
            "folders": self._client.request("GET", "/v1/key")["folders"],
        }
        _replace(self._folder / "turn", json.dumps(turn))
        return turn

    def _ask_in(self, turn: Json, wait_until: float) -> Json:
        event, run = self._event, AsyncRun(self._client._core._api, RunState(turn["run"], None))
        asker = block_on(run_of(run, actor_of(event)))

        async def ask_once(changes: Json, may_wait: bool) -> AsyncAction:
            fields = fields_to_ask(event, changes, turn["folders"], may_wait=may_wait)
            return await asker.ask(event["tool_name"], wait=max(wait_until - monotonic(), 0), **fields)

        async def ask(changes: Json) -> Json:
            action = await ask_with_justification_if_needed(partial(ask_once, changes))
            self._keep_call({"call_id": call_id_of(event), "action_id": action.id, "digest": call_digest(event)})
            return allowance(event, action.comment, changes)

        return block_on(following_edits(ask))

    def _wait_for_identical_calls(self, digest: str) -> None:
        """Claude Code reports a call that it refused late, so its retry would otherwise be judged as a repeat."""
        until = monotonic() + _IDENTICAL_CALL_WAIT_S
        while any(call.get("digest") == digest for call in self._open_calls().values()) and monotonic() < until:
            sleep(0.01)

    def _known_run(self) -> Run | None:
        """The run's id is kept, since the audit log and the retry rules take each opening of a task for a restart."""
        with suppress(FileNotFoundError, ApiError):
            run = self._client.attach((self._folder / "run").read_text())
            if (run.status, run.task_id) == ("running", self._task_id):
                return run
        return None

    def _open_run(self) -> Run:
        """Opening the task also picks up a run that a person has granted."""
        purpose = f"{UNMETERED} in {self._event['cwd']}"[:2000]
        run = self._client.run(self._profile, task_id=self._task_id, purpose=purpose, process="claude-code")
        if run.task_id == self._task_id:
            _replace(self._folder / "run", run.id)
        return run

    def _settle(self, calls: dict[str, Json], ended: dict[str, Json]) -> None:
        # What a call's own event said is noted before it is sent, so that a later, vaguer event sends that instead.
        noted = [self._keep_call({"settlement": ending} | calls[call_id]) for call_id, ending in ended.items()]
        for call in noted:
            try:
                self._client.settle(call["action_id"], **call["settlement"])
            except Unsettled as failure:
                if not isinstance(failure.__cause__, ApiError):
                    raise
            self._call_path(call).unlink(missing_ok=True)

    def _open_calls(self) -> dict[str, Json]:
        calls = []
        for path in self._folder.glob("*.json"):
            with suppress(FileNotFoundError):  # A parallel call has just been settled.
                calls.append(json.loads(path.read_bytes()))
        return {call["call_id"]: call for call in calls}

    def _keep_call(self, call: Json) -> Json:
        _replace(self._call_path(call), json.dumps(call))
        return call

    def _call_path(self, call: Json) -> Path:
        return self._folder / f"{_file_name(call['call_id'])}.json"


def _file_name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(text)
    draft.replace(path)
