"""Reading and wording the response to an MCP tool call, for the proxy and the server's own endpoint alike."""

from typing import Any, Literal

Json = dict[str, Any]

# Invalid params, an unknown method, and a user who must first sign in somewhere, before the server has done anything.
_ERROR_OUTCOMES: dict[int, Literal["failed", "not_executed"]] = {
    -32602: "failed",
    -32601: "failed",
    -32042: "not_executed",
}


def outcome_of(response: Json) -> Literal["succeeded", "failed", "unknown", "not_executed"]:
    """A tool that reports an error may have done a part of its work."""
    if "error" in response:
        return _ERROR_OUTCOMES.get(response["error"]["code"], "unknown")
    return "unknown" if response["result"].get("isError") else "succeeded"


def with_note(response: Json, note: str | None) -> Json:
    """An approver's note follows the server's own content. A question back to the client has none yet."""
    result = response.get("result") or {}
    if note and "error" in response:
        return response | {"error": response["error"] | {"message": f"{response['error']['message']}\n\n{note}"}}
    if note and isinstance(result.get("content"), list):
        return response | {"result": result | {"content": [*result["content"], {"type": "text", "text": note}]}}
    return response


def tool_text(text: str, *, is_error: bool = False) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error, "resultType": "complete"}}


def tool_error(text: str) -> Json:
    """A result, which the model reads. A protocol error would be raised in the client instead."""
    return tool_text(text, is_error=True)
