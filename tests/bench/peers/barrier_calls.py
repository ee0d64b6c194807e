"""agentbarrier guarding our workload, with like rules and a daily cap. Its store is SQLite with full sync."""

import random
import sys
from time import perf_counter

from agentbarrier.runtime import (
    ArgumentCondition,
    ConditionOperator,
    PolicyEffect,
    PolicyRule,
    RuntimeBarrier,
    RuntimePolicy,
    SQLiteRuntimeStore,
)

from tests.bench import workload
from tests.bench.threads import threaded

_LARGE = ArgumentCondition("arguments.amount", ConditionOperator.GT, 5)
_ALLOWED = ["gpt-*", "claude-*", "get_*", "search_*", "look_up*", "fetch_page", "add_note", "send_*", "refund"]
RULES = (
    PolicyRule("deletions", PolicyEffect.DENY, "delete_*"),
    PolicyRule("deployments", PolicyEffect.REQUIRE_APPROVAL, "deploy"),
    PolicyRule("large refunds", PolicyEffect.REQUIRE_APPROVAL, "refund", (_LARGE,)),
    *(PolicyRule(pattern, PolicyEffect.ALLOW, pattern) for pattern in _ALLOWED),
)


def main(callers: int, seconds: float) -> float:
    store = SQLiteRuntimeStore("barrier.db")
    cap = {"value_argument": "cost", "max_value": 10**16, "window_seconds": 86_400}
    store.configure_limit("daily", updated_by="bench", reason="A daily cap", **cap)
    barrier = RuntimeBarrier(policy=RuntimePolicy("1", RULES), store=store)
    tools, ran = {}, []

    def tool(key: str, arguments: dict, cost: int, result: dict) -> dict:
        ran.append(key)
        return result

    def caller(rng: random.Random, until: float) -> int:
        for count, step in enumerate(workload.steps(rng)):
            if perf_counter() >= until:
                return count
            name, arguments = step.ask["name"], step.ask.get("arguments") or step.ask["usage"]
            if name not in tools:
                tools[name] = barrier.protect(tool, tool_name=name, idempotency_key="key")
            assert tools[name](str(rng.getrandbits(128)), arguments, step.cost, step.settle) == step.settle

    warming, _ = threaded(callers, 0.2, caller)
    count, rate = threaded(callers, seconds, caller)
    assert len(ran) == warming + count
    return rate


if __name__ == "__main__":
    print(main(int(sys.argv[1]), float(sys.argv[2])))
