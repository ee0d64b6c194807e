"""Answering a hook event in time, whatever goes wrong: Claude Code runs a tool unless its hook refuses."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, NoReturn

from approvals import ApprovalsError, Client, Unavailable
from approvals.adapters.claude_code.events import BEFORE, END, PROMPT, reason_of, refusal
from approvals.adapters.claude_code.hook import EVENTS, SPARE_S, Conversation
from approvals.adapters.claude_code.sdk_sessions import is_gated_by_sdk
from approvals.client.fields import Json

_NEEDED = {"session_id": str, "cwd": str, "tool_name": str, "tool_input": dict, "tool_use_id": str}


class Options(NamedTuple):
    url: str | None
    profile: str
    wait: float


def answer_own_event(options: Options) -> NoReturn:
    """Answers the event on standard input, and starts a standby process for the next one."""

    def write(answer: bytes) -> None:
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()

    name = _answer(options, sys.stdin.buffer.read, write)
    if sys.platform != "win32":
        from approvals.adapters.claude_code import standby

        (standby.dismiss if name == END else standby.start)(_typed_options())
    os._exit(0)


def stand_by(options: Options) -> None:
    from approvals.adapters.claude_code import standby

    for caller in standby.callers(_typed_options()):
        if _answer(options, caller.read, caller.write) == END:
            standby.dismiss(_typed_options())


def _typed_options() -> list[str]:
    return [word for word in sys.argv[2:] if word != "--standby"]


def _answer(options: Options, read: Callable[[], bytes], write: Callable[[bytes], None]) -> str | None:
    """Returns the event's name. A late answer ends the process, even though its main thread is stuck."""
    event: Json = {}
    only_answer = threading.Lock()

    def give_up() -> None:
        if only_answer.acquire(blocking=False):
            write(_line(_failure(event, Unavailable("No answer from the approvals service in time."))))
            os._exit(0)

    watchdog = threading.Timer(options.wait + SPARE_S, give_up)
    watchdog.daemon = True
    watchdog.start()
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that an abandoned call withdraws its card.
        event = _parse(read())
        _check(event)
        answer: Json = {}
        if not is_gated_by_sdk(event):
            answer = Conversation(_client(options.url), options.profile, event).handle(options.wait)
    except BaseException as error:
        answer = _failure(event, error)
    only_answer.acquire()
    write(_line(answer))
    watchdog.cancel()
    return event.get("hook_event_name")


@cache
def _client(url: str | None) -> Client:
    return Client(url, retry_for=2, persist_for=2)


def _line(answer: Json) -> bytes:
    return json.dumps(answer).encode() + b"\n"


def _failure(event: Json, error: BaseException) -> Json:
    if not event or event["hook_event_name"] in BEFORE:
        return refusal(event, error)
    if event["hook_event_name"] == PROMPT:
        return {"decision": "block", "reason": reason_of(error)}
    return {"systemMessage": reason_of(error)}  # The call is over, so there is nothing left to deny.


def _parse(text: bytes) -> Json:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        taken = "" if text else ", or went to a standby process that ended without an answer"
        raise ApprovalsError(f"The approvals hook's input is not JSON{taken}.") from None
    if not isinstance(event, dict) or event.get("hook_event_name") not in EVENTS:
        raise ApprovalsError(f"The approvals hook answers only these events: {', '.join(EVENTS)}.")
    return event


def _check(event: Json) -> None:
    if event["hook_event_name"] in BEFORE:
        for name, kind in _NEEDED.items():
            if not isinstance(event.get(name), kind):
                raise ApprovalsError(f"The approvals hook's input has no usable {name}.")
