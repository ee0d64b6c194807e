"""What a request asks for that is billed apart from its own tokens at standard prices."""

import re
from typing import NamedTuple

from approvals.model_calls.apis import Json, at, count_at, name_at, objects
from approvals.model_calls.prompts import tools_of

# How often a hosted tool is taken to be used, where the request sets no limit.
_ASSUMED_USES = 10
_ASSUMED_ADVISOR_USES = 3
_ASSUMED_ADVICE_TOKENS = 16_000
MAX_INNER_CALLS = 100

# The caller runs these itself. Any other type, including one invented later, is taken to be hosted.
_OWN_OPENAI_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_OWN_ANTHROPIC_TOOLS = ("bash_", "text_editor_", "memory", "browser_toolset_", "wait_")
# The hosted tools that can be bounded, by how their type begins, and the count for which each is billed.
_FEES = {
    "web_search": "web_searches",
    "file_search": "file_searches",
    "code_execution": "containers",
    "code_interpreter": "containers",
    "web_fetch": None,
    "mcp": None,
    "tool_search": None,
    "advisor": None,
}
STANDARD_TIERS = {
    "service_tier": ("auto", "default", "standard", "standard_only", "on_demand"),
    "speed": ("standard",),
    "inference_geo": ("global", "not_available"),
}
_BOUNDED_CHOICES = {"background": (False,), "reasoning.mode": ("standard",), "prompt_cache_options.ttl": ("30m", "12h")}
_BOUNDED_FIELDS = ("web_search_options", "audio", "mcp_servers", "container", "fallbacks", "compaction", "models")
# A stored prompt may bring any tool with it.
_UNBOUNDED_FIELDS = ("prompt", "multi_agent")
# Every field of a request that is read here, apart from its tools.
FEATURE_FIELDS = (
    *STANDARD_TIERS,
    *(path.partition(".")[0] for path in _BOUNDED_CHOICES),
    *_BOUNDED_FIELDS,
    *_UNBOUNDED_FIELDS,
    "context_management",
    "max_tool_calls",
    "plugins",
)


class InnerCall(NamedTuple):
    """A model call that the provider may make inside this one. None means the same as the call's own."""

    model: str | None = None
    output_tokens: int | None = None


class Features:
    def __init__(self, body: Json) -> None:
        self.tiers = tiers_of(body)
        self.fees: dict[str, int] = {}
        self.inner_calls: list[InnerCall] = []
        # The most results that hosted tools add to the conversation, and the most times that it is read again.
        self.tool_results = self.tool_turns = 0
        self.speaks = bool(body.get("audio"))
        # These search once in every call, and their answers do not say so.
        by_name = "-search" in body["model"] or ":online" in body["model"]
        by_plugin = any(plugin.get("id") == "web" for plugin in objects(body.get("plugins")))
        self.always_searches = by_name or by_plugin or body.get("web_search_options") is not None
        unbounded = [path for path, plain in _BOUNDED_CHOICES.items() if at(body, path) not in (None, *plain)]
        unbounded += [name for name in _UNBOUNDED_FIELDS if body.get(name) not in (None, [])]
        self.unbounded = bool(unbounded)
        hosted = [tool for tool in tools_of(body) if _is_hosted(tool)]
        self._add_tools(body, hosted)
        self._add_inner_calls(body)

        names = [*map(_name_of, hosted), *(name for name, tier in self.tiers.items() if tier != "flex"), *unbounded]
        names += [name for name in _BOUNDED_FIELDS if body.get(name) not in (None, [])]
        names += ["a search or audio model"] * any(mark in body["model"] for mark in ("-search", ":online", "-audio"))
        names += ["plugin web"] * by_plugin
        # What the card and the policy's rules see.
        self.names = list(dict.fromkeys(names + ["compaction"] * _compacts(body)))

    def _add_tools(self, body: Json, hosted: list[Json]) -> None:
        in_all = count_at(body, "max_tool_calls", 0)
        stated = 0
        for tool in hosted + [{"type": "mcp"}] * bool(body.get("mcp_servers")):
            kind = next((kind for kind in _FEES if str(tool["type"]).startswith(kind)), None)
            own = count_at(tool, "max_uses", 0)
            if kind is None or at(tool, "container.memory_limit") not in (None, "1g"):
                self.unbounded = True
            elif kind == "advisor":
                advice = InnerCall(name_at(tool, "model"), count_at(tool, "max_tokens") or _ASSUMED_ADVICE_TOKENS)
                self.inner_calls += [advice] * min(own or _ASSUMED_ADVISOR_USES, MAX_INNER_CALLS + 1)
                self.tool_turns += own or _ASSUMED_ADVISOR_USES
            elif kind == "tool_search":
                self.tool_turns += 2  # What it finds is in the request already.
            else:
                uses = next(limit for limit in (own, in_all, _ASSUMED_USES) if limit is not None)
                stated += own or 0
                self.tool_results = max(self.tool_results, uses, stated)
                if fee := _FEES[kind]:
                    self.fees[fee] = self.fees.get(fee, 0) + (1 if fee == "containers" else uses)
        self.tool_turns += self.tool_results
        if self.always_searches:
            self.fees.setdefault("web_searches", 1)
            self.tool_results = self.tool_results or 1

    def _add_inner_calls(self, body: Json) -> None:
        # `fallbacks` may also be the word "default", which leaves the choice of model to the provider.
        fallbacks = objects(body.get("fallbacks")) or [{}] * bool(body.get("fallbacks"))
        if isinstance(routed := body.get("models"), list):  # OpenRouter's form of the same.
            fallbacks += [{"model": other} for other in routed if other != body["model"]]
        self.inner_calls += [InnerCall(name_at(other, "model"), count_at(other, "max_tokens")) for other in fallbacks]
        self.inner_calls += [InnerCall()] * _compacts(body)
        self.unbounded |= len(self.inner_calls) > MAX_INNER_CALLS or any(map(tiers_of, fallbacks))
        del self.inner_calls[MAX_INNER_CALLS:]


def stated_tiers(document: Json) -> dict[str, str]:
    return {field: tier.lower() for field in STANDARD_TIERS if (tier := name_at(document, field))}


def tiers_of(document: Json) -> dict[str, str]:
    """The tiers of a request or an answer that are not billed at standard prices."""
    return {field: tier for field, tier in stated_tiers(document).items() if tier not in STANDARD_TIERS[field]}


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
