"""What a call really used, read from the answer as it passes. The gateway and every adapter settle through this."""

import json
import re
from contextlib import suppress

from approvals.model_calls.apis import Json, at, name_at, objects
from approvals.model_calls.events import EventSplitter, data_of
from approvals.model_calls.features import stated_tiers, tiers_of
from approvals.model_calls.request import ModelRequest
from approvals.model_calls.usage import billed_usd, read_fees, read_usage

# Reasoning is billed and may never be shown. This is above the speed of the models that hide it.
HIDDEN_TOKENS_PER_SECOND = 300
# How long usage is waited for, once the caller has had all of the content and left.
USAGE_WAIT_SECONDS = 5

_LAST_EVENTS = ("message_delta", "response.completed", "response.incomplete", "response.failed")
# Most events are only a piece of output, and are not parsed.
_WORTH_PARSING = re.compile(rb'"(?:usage|error)":\s*\{|"finish_reason":\s*"|"(?:error|response\.failed)"')
_OUTPUT_TEXT = re.compile(
    rb'"(?:text|content|delta|arguments|partial_json|thinking|reasoning|reasoning_content|refusal)":\s*'
    rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
)
_OUTPUT_BEGINS = re.compile(rb'"type":\s*"(?:content_block_start|response\.output_item\.added)"')
_HOSTED_USE = re.compile(rb'"type":\s*"(?:server_tool_use|mcp_tool_use|response\.\w+_call\.in_progress)"')


class Meter:
    """Tell it of the answer as bytes (`begin`, `feed`, `end`) or as objects (`note`), then ask for the `settlement`."""

    def __init__(self, call: ModelRequest) -> None:
        self.call = call
        self.status: int | None = None
        self.streams = False
        # Whether the provider answered with an error, and whether any figure is less than certain.
        self.failed = self.uncertain = False
        self._model: str | None = None
        self._counts: Json = {}
        self._tiers: dict[str, str] = {}
        self._fees: dict[str, int] = {}
        self._final = False
        self._finished_choices = self._output_bytes = self._tool_uses = 0
        self._splitter = EventSplitter()
        self._held = bytearray()

    def begin(self, status: int, content_type: str) -> None:
        self.status, self.failed = status, status >= 300
        self.streams = content_type.lower().startswith("text/event-stream")

    def feed(self, piece: bytes) -> bytes:
        """Takes decompressed bytes in pieces of any size, and gives what to pass on: a stream goes event by event."""
        if not self.streams:
            self._held += piece
            return piece
        passed = []
        for event in self._splitter.feed(piece):
            # OpenAI's SDK stops reading at `[DONE]`, so that waits until the call is settled.
            if self._held or event.startswith(b"data: [DONE]"):
                self._held += event
                self._final = True
            elif self._read_event(event):
                passed.append(event)
        return b"".join(passed)

    def end(self) -> bytes:
        """The answer has come whole. Gives what is still to be passed on, once the call is settled."""
        if self.streams:
            self._read_event(bytes(self._splitter.unfinished))
            return bytes(self._held + self._splitter.unfinished)
        for answer in _parse(self._held):
            self.note(answer)
        if not self.failed and read_usage(self._counts) is None:
            self._watch(bytes(self._held))
        return b""

    @property
    def awaits_usage(self) -> bool:
        """A chat stream sends its usage after the last of its content, at which many callers stop reading."""
        return self._finished_choices >= self.call.choices and not (self._final and self._counts)

    @property
    def prompt_tokens(self) -> int | None:
        """The provider's own count of the prompt, where nothing else is mixed into it."""
        usage = read_usage(self._counts) or {}
        return None if self.call.bound.features.tool_turns or "inner_calls" in usage else usage.get("input_tokens")

    def saw_output(self, size: int = 1) -> None:
        self._output_bytes += size

    def note(self, event: Json) -> None:
        """Takes a whole answer or one event of a stream, in the provider's own format."""
        [answer, *_] = objects([event.get("response"), event.get("message"), event])
        self._model = name_at(answer, "model") or self._model
        self.failed |= event.get("type") == "error" or bool(answer.get("error")) or answer.get("status") == "failed"
        self._finished_choices += sum(bool(choice.get("finish_reason")) for choice in objects(event.get("choices")))
        for counts in objects([answer.get("usage"), at(answer, "x_groq.usage")]):
            # Anthropic's events each give running totals, of only some of the counts.
            self._counts |= {name: count for name, count in counts.items() if count is not None}
            if self.call.api == "embeddings":
                # There is no output to count, and some servers give only the total.
                self._counts = {"prompt_tokens": counts.get("total_tokens"), "completion_tokens": 0} | self._counts
            self._tiers |= stated_tiers(answer) | stated_tiers(counts)
            self._fees |= read_fees(objects([event.get("delta"), answer])[0], self._counts)
            if self.streams:
                all_finished = self._finished_choices >= self.call.choices
                self._final = all_finished or event.get("type") in _LAST_EVENTS or event.get("choices") == []
            else:
                self._final = answer.get("status") not in ("queued", "in_progress")

    def settlement(self, seconds: float) -> Json:
        """The fields to settle with, for a call that has taken this long."""
        call, features = self.call, self.call.bound.features
        known = {"status_code": self.status, "model": self._model}
        known = {name: value for name, value in known.items() if value}
        usage = read_usage(self._counts)
        tiers = tiers_of(features.tiers | self._tiers) | call.served_by
        if usage is None or not self._final:
            if self.failed and not (self._output_bytes or self._tool_uses):
                return {"outcome": "failed", "cost_usd": "0", "tokens": 0, **known}
            estimate = self._estimate(usage, seconds) | tiers
            return {"outcome": "failed" if self.failed else "unknown", "usage": estimate, "estimated": True, **known}
        fees = {"web_searches": 1} | self._fees if features.always_searches else self._fees
        settlement = {"outcome": "failed" if self.failed else "succeeded", "usage": usage | fees | tiers, **known}
        if billed := billed_usd(self._counts):
            return settlement | {"cost_usd": billed}
        # An answer that does not name its tier may have been served by another than the one asked for.
        unsure = self.uncertain or features.unbounded or features.always_searches or features.tiers.keys() - self._tiers
        return settlement | ({"estimated": True} if unsure else {})

    def _estimate(self, so_far: Json | None, seconds: float) -> Json:
        """At least what a call without final counts has used."""
        hidden = round(HIDDEN_TOKENS_PER_SECOND * (seconds + 1)) * self.call.choices
        bound = self.call.bound
        # The tools that an answer used cannot be seen unless it is a stream.
        tool_uses = self._tool_uses if self.streams else bound.features.tool_turns
        most = bound.usage_with(max(self._output_bytes, (so_far or {}).get("output_tokens", 0)) + hidden, tool_uses)
        if so_far and so_far.get("input_tokens") and not tool_uses:
            return so_far | {name: count for name, count in most.items() if name.startswith("output")}
        return most

    def _read_event(self, event: bytes) -> bool:
        """Whether the caller is to get it. Usage that it did not ask for has no choices, which breaks much code."""
        self._watch(event)
        if not _WORTH_PARSING.search(event):
            return True
        documents = [document for data in data_of(event) for document in _parse(data)]
        for document in documents:
            self.note(document)
        return not (self.call.adds_usage and any(d.get("usage") and d.get("choices") == [] for d in documents))

    def _watch(self, text: bytes) -> None:
        # The first and last events of a response repeat the request's instructions, which are no output.
        if b'"response":' not in text:
            self.saw_output(sum(map(len, _OUTPUT_TEXT.findall(text))) + bool(_OUTPUT_BEGINS.search(text)))
            self._tool_uses += bool(_HOSTED_USE.search(text))


def _parse(text: bytes | bytearray) -> list[Json]:
    with suppress(ValueError, RecursionError):
        return objects(json.loads(text))
    return []
