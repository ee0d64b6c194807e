"""What a request asks for that token counts at list prices do not pay for."""

import re

from approvals.adapters.model_wire.apis import Json, objects

# The caller runs these itself. Any other type, including one invented later, is taken to be hosted.
_OWN_OPENAI_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_OWN_ANTHROPIC_TOOLS = ("bash_", "text_editor_", "computer_", "memory_", "browser_toolset_")
_PLAIN_CHOICES = {
    "service_tier": ("auto", "default", "flex", "standard_only"),
    "speed": ("standard",),
    "inference_geo": ("global",),
}
_PAID_FIELDS = ("web_search_options", "audio", "mcp_servers", "container", "fallbacks", "compaction", "prompt")
_MODELS_WITH_FEES = ("-search", "-audio")


def extras(body: Json) -> list[str]:
    found = [_name_of(tool) for tool in objects(body.get("tools")) if _is_hosted(tool)]
    found += [name for name, plain in _PLAIN_CHOICES.items() if body.get(name) not in (None, *plain)]
    found += [name for name in _PAID_FIELDS if body.get(name) not in (None, [])]
    if body.get("background"):
        found.append("background")
    if any(mark in body["model"] for mark in _MODELS_WITH_FEES):
        found.append("a search or audio model")
    if any(options.get("ttl") not in (None, "30m") for options in objects(body.get("prompt_cache_options"))):
        found.append("prompt_cache_options.ttl")
    if _compacts(body):
        found.append("compaction")
    return list(dict.fromkeys(found))


def has_fees(usage: Json) -> bool:
    """An account's own defaults can choose a dearer tier that the request did not ask for."""
    return usage.get("service_tier") in ("priority", "scale", "fast") or usage.get("inference_geo") == "us"


def _name_of(tool: Json) -> str:
    return "tool " + re.sub(r"[^\w.-]", "?", str(tool["type"])[:80], flags=re.ASCII)


def _is_hosted(tool: Json) -> bool:
    kind = str(tool.get("type") or "custom")
    if kind == "shell":
        return any(place.get("type") != "local" for place in objects(tool.get("environment")))
    if kind == "tool_search":
        return tool.get("execution") != "client"
    return not kind.startswith(_OWN_OPENAI_TOOLS + _OWN_ANTHROPIC_TOOLS)


def _compacts(body: Json) -> bool:
    """Compaction is a second model call inside the first."""
    steps = objects(body.get("context_management"))
    steps += [edit for step in steps for edit in objects(step.get("edits"))]
    return any(str(step.get("type")).startswith("compact") for step in steps)
