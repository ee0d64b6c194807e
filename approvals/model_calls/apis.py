import json
from typing import Any, Literal

Api = Literal["chat", "responses", "messages", "embeddings", "compact"]
Json = dict[str, Any]

PATHS: dict[Api, str] = {"chat": "/chat/completions", "responses": "/responses", "messages": "/v1/messages"}


def api_of(path: str) -> Api | None:
    """The API that a POST to this URL path calls: OpenAI's chat or responses, or Anthropic's messages."""
    return next((api for api, ending in PATHS.items() if path.rstrip("/").endswith(ending)), None)


def objects(value: object) -> list[Json]:
    """The objects in a field that may hold one, a list of them, or something else."""
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, dict)]


def at(value: Any, path: str) -> Any:
    """The value under a dotted path, or None."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def count_at(body: Json, name: str, least: int = 1) -> int | None:
    value = body.get(name)
    if value is None:
        return None
    if type(value) not in (int, float) or not least <= value <= 10**8 or value != int(value):
        raise ValueError(f"{name} must be a whole number from {least} to 100,000,000.")
    return int(value)


def name_at(value: object, path: str) -> str | None:
    """A model's or a tier's name, if there is one that the service would take."""
    name = at(value, path)
    return name.strip() or None if isinstance(name, str) and len(name) <= 200 and name.isprintable() else None


def dump(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode(errors="backslashreplace")
