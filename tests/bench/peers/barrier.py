"""agentbarrier guarding our workload, with like rules and a daily cap. Its store is SQLite with full sync."""

import random
import sys
from collections.abc import Iterator
from functools import cache

from agentbarrier.errors import ApprovalRequired
from agentbarrier.models import Decision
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
from tests.bench.threads import print_rate

_LARGE = ArgumentCondition("arguments.amount", ConditionOperator.GT, 5)
_ALLOWED = ["gpt-*", "claude-*", "get_*", "search_*", "look_up*", "fetch_page", "add_note", "send_*", "refund"]
_RULES = (
    PolicyRule("deletions", PolicyEffect.DENY, "delete_*"),
    PolicyRule("deployments", PolicyEffect.REQUIRE_APPROVAL, "deploy"),
    PolicyRule("large refunds", PolicyEffect.REQUIRE_APPROVAL, "refund", (_LARGE,)),
    *(PolicyRule(pattern, PolicyEffect.ALLOW, pattern) for pattern in _ALLOWED),
)

store = SQLiteRuntimeStore("barrier.db")
store.configure_limit(
    "daily", value_argument="cost", max_value=10**16, window_seconds=86_400, updated_by="bench", reason="A daily cap"
)
barrier = RuntimeBarrier(policy=RuntimePolicy("1", _RULES), store=store)


@cache
def _tool(name: str):
    return barrier.protect(lambda key, arguments, cost, result: result, tool_name=name, idempotency_key="key")


def _call(step: workload.Step, key: str) -> None:
    arguments = step.ask.get("arguments") or step.ask["usage"]
    assert _tool(step.ask["name"])(key, arguments, step.cost, step.settle) == step.settle


def calls(rng: random.Random) -> Iterator[None]:
    for step in workload.steps(rng):
        yield _call(step, str(rng.getrandbits(128)))


def cycles(rng: random.Random) -> Iterator[None]:
    while True:
        step, key = workload.risky(rng), str(rng.getrandbits(128))
        try:
            _call(step, key)
        except ApprovalRequired as held:
            store.decide(held.action.action_id, Decision.APPROVE, decided_by="bench")
        else:
            raise AssertionError("it ran without approval")
        yield _call(step, key)


if __name__ == "__main__":
    print_rate({"calls": calls, "cycles": cycles}[sys.argv[3]])
