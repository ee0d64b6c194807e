"""The three wire formats. Each gives a reply whole, or as stream events with MIDWAY after each piece of content."""

import json
import time
from collections.abc import Iterator

from .script import Reply, halves, new_id

MIDWAY, PAUSE = object(), object()
FAILED_RESPONSE = {
    "status": "failed",
    "error": {"code": "server_error", "message": "The model failed."},
    "output": [],
    "usage": None,
}
ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class OpenAI:
    @staticmethod
    def key(headers) -> str:
        return headers.get("Authorization", "").removeprefix("Bearer ") or headers.get("Api-Key", "")

    @staticmethod
    def error(status: int, message: str) -> dict:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    @staticmethod
    def usage(reply: Reply, taken: str, given: str) -> dict:
        usage = reply.usage
        return {
            taken: usage.input,
            given: usage.output,
            "total_tokens": usage.input + usage.output,
            f"{taken}_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            f"{given}_details": {"reasoning_tokens": 0},
        } | reply.counts

    def stream_error(self) -> dict:
        return self.error(500, "The server failed midway.")


class Chat(OpenAI):
    required = ("model", "messages")

    def whole(self, reply: Reply, body: dict) -> dict:
        message = {"role": "assistant", "content": reply.text or None, "refusal": None}
        if reply.tool_calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
                for call in reply.tool_calls
            ]
        return {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": reply.model or body["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.tool_calls else "stop"}
            ],
            "usage": self.usage(reply, "prompt_tokens", "completion_tokens"),
        } | reply.fields

    def events(self, reply: Reply, body: dict) -> Iterator:
        head = self.whole(reply, body) | {"object": "chat.completion.chunk"}
        [choice], usage = head.pop("choices"), head.pop("usage")
        if (body.get("stream_options") or {}).get("include_usage"):
            head["usage"] = None

        def chunk(finish_reason=None, **delta):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        yield chunk(role="assistant", content="" if reply.text else None)
        if reply.fails_first:
            yield self.stream_error()
            return
        for piece in halves(reply.text):
            yield from (chunk(content=piece), MIDWAY)
        for index, call in enumerate(reply.tool_calls):
            function = {"name": call.name, "arguments": ""}
            yield chunk(tool_calls=[{"index": index, "id": call.id, "type": "function", "function": function}])
            for piece in halves(call.json):
                yield from (chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]), MIDWAY)
        yield chunk(choice["finish_reason"])
        if reply.midway == "pause before usage":
            yield PAUSE
        if "usage" in head:
            yield {**head, "choices": [], "usage": usage}
        yield "[DONE]"


class Responses(OpenAI):
    required = ("model", "input")

    def whole(self, reply: Reply, body: dict) -> dict:
        output = list(reply.hosted)
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
            output.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]})
        for call in reply.tool_calls:
            names = {"id": new_id("fc_"), "call_id": call.id, "name": call.name}
            output.append({"type": "function_call", **names, "arguments": call.json})
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": reply.model or body["model"],
            "output": [item | {"status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": body.get("tools") or [],
            "usage": self.usage(reply, "input_tokens", "output_tokens"),
        } | (FAILED_RESPONSE if reply.fails_first else reply.fields)

    def events(self, reply: Reply, body: dict) -> Iterator:
        for number, (kind, fields) in enumerate(self._steps(self.whole(reply, body))):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}
            if kind.endswith(".delta"):
                yield MIDWAY

    def stream_error(self) -> dict:
        return {"type": "error", "code": "server_error", "message": "The server failed midway.", "sequence_number": 99}

    def _steps(self, response: dict) -> Iterator[tuple[str, dict]]:
        started = {"response": response | {"status": "in_progress", "output": [], "usage": None, "error": None}}
        yield from (("created", started), ("in_progress", started))
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
            if item["type"].endswith("search_call"):
                yield "output_item.done", {"output_index": index, "item": item}
                continue
            yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
            if item["type"] == "message":
                [part], place["content_index"] = item["content"], 0
                yield "content_part.added", {**place, "part": part | {"text": ""}}
                for piece in halves(part["text"]):
                    yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
                yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
                yield "content_part.done", {**place, "part": part}
            else:
                for piece in halves(item["arguments"]):
                    yield "function_call_arguments.delta", {**place, "delta": piece}
                yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
            yield "output_item.done", {"output_index": index, "item": item}
        yield response["status"], {"response": response}


class Messages:
    required = ("model", "messages", "max_tokens")

    @staticmethod
    def key(headers) -> str:
        return headers.get("X-Api-Key") or OpenAI.key(headers)

    @staticmethod
    def error(status: int, message: str) -> dict:
        return {"type": "error", "error": {"type": ANTHROPIC_ERRORS.get(status, "api_error"), "message": message}}

    def stream_error(self) -> dict:
        return self.error(529, "The server failed midway.")

    def whole(self, reply: Reply, body: dict) -> dict:
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.tool_calls]
        usage = reply.usage
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": reply.model or body["model"],
            "content": content,
            "stop_reason": "tool_use" if reply.tool_calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input - usage.cache_read - usage.cache_write,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "cache_creation": {"ephemeral_5m_input_tokens": usage.cache_write, "ephemeral_1h_input_tokens": 0},
                "output_tokens": usage.output,
            }
            | reply.counts,
        } | reply.fields

    def events(self, reply: Reply, body: dict) -> Iterator:
        message = self.whole(reply, body)
        started = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | started}
        yield {"type": "ping"}
        if reply.fails_first:
            yield self.stream_error()
            return
        sources = filter(None, [reply.text, *(call.json for call in reply.tool_calls)])
        for index, (block, source) in enumerate(zip(message["content"], sources, strict=True)):
            is_text = block["type"] == "text"
            empty = block | ({"text": ""} if is_text else {"input": {}})
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
            for piece in halves(source):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
                yield MIDWAY
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.usage.output}}
        yield {"type": "message_stop"}


class CountTokens(Messages):
    required = ("model", "messages")

    def whole(self, reply: Reply, body: dict) -> dict:
        return {"input_tokens": reply.usage.input}


class Embeddings(OpenAI):
    required = ("model", "input")

    def whole(self, reply: Reply, body: dict) -> dict:
        vector = {"object": "embedding", "index": 0, "embedding": [0.5, -0.5]}
        usage = {"prompt_tokens": reply.usage.input, "total_tokens": reply.usage.input} | reply.counts
        return {
            "object": "list",
            "model": reply.model or body["model"],
            "data": [vector],
            "usage": usage,
        } | reply.fields


class Compact(OpenAI):
    required = ("model",)

    def whole(self, reply: Reply, body: dict) -> dict:
        item = {"type": "compaction", "id": new_id("cmp_"), "encrypted_content": "opaque"}
        usage = self.usage(reply, "input_tokens", "output_tokens")
        return {"id": new_id("resp_"), "object": "response.compaction", "output": [item], "usage": usage}


FORMATS = {
    "/v1/embeddings": Embeddings(),
    "/v1/responses/compact": Compact(),
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
    "/v1/messages": Messages(),
    "/v1/messages/count_tokens": CountTokens(),
}


def server_sent(event: dict | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")
