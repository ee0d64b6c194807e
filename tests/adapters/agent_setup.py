"""What a contract test sets up, and what each way of connecting must supply to be tested."""

import json
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from approvals import Run, RunStopped, Unavailable
from approvals.client.run import entered
from approvals.testing import TestServer
from tests.fakes.loopback import LoopbackServer
from tests.fakes.models import FakeModels
from tests.policies import policy

PROMPT = "Deal with these orders. " * 200
# A leading `*` lets a host prefix the names, as in mcp__desk__refund.
_RULES = """
[[profiles.default.tools]]
match = "*look_up"
effect = "read"

[[profiles.default.tools]]
match = "*refund"
effect = "write"
cost_from = "amount"
ask_above_usd = "5"
max_calls = 3

[prices."*"]
input_usd_per_million = "1"
output_usd_per_million = "10"
cache_read_usd_per_million = "0.10"
tier_factors = { priority = 3, flex = 0.5 }
"""


def desk_policy(**keys):
    """Refunds of more than $5 ask, and a run may make three. Every model costs $1 in and $10 out a million tokens."""
    return policy(_RULES, **{"write": ["127.0.0.1"]} | keys)


class Desk(LoopbackServer):
    """The agent's two tools, and the record of what really ran. Another process POSTs arguments to `url`/NAME."""

    def __init__(self):
        self.done: list[tuple[str, int]] = []
        self.amounts: list[str] = []
        self.after_each: Callable[[], object] = lambda: None

    def tools(self):
        def look_up(order: int) -> str:
            """Look up an order."""
            return self.do("look_up", order)

        def refund(order: int, amount: str) -> str:
            """Refund an order."""
            return self.do("refund", order, amount)

        return [look_up, refund]

    def do(self, name, order, amount=None):
        self.amounts += [amount] if amount else []
        self.done.append((name, order))
        self.after_each()
        return f"{name} {order} went well"

    def routes(self):
        return [web.route("*", "/{name}", self._serve)]

    async def _serve(self, request):
        return web.Response(text=self.do(request.match_info["name"], **json.loads(await request.read())))


@dataclass
class AgentSetup:
    server: TestServer
    run: Run  # Opened with a task id. `run.token` is for another process.
    models: FakeModels
    desk: Desk
    folder: Path  # Scratch.

    @contextmanager
    def attached(self):
        """Makes the run the current one, without finishing it afterwards as `with run:` would."""
        token = entered.set((self.run.as_async(),))
        try:
            yield
        finally:
            entered.reset(token)


class Driver:
    """One way of connecting an agent."""

    tool_prefix = ""  # What the model must put before a tool's name.
    sees_words = True  # Whether it is shown what the model says before a tool call.
    # What `converse` raises when the run stops, the service is down, a model call is denied or the provider fails.
    stopped: type | tuple = RunStopped
    down: type | tuple = Unavailable
    model_denied: type | tuple = Exception
    model_failed: type | tuple = Exception

    def settings(self, models: FakeModels) -> dict[str, str]:
        """`APPROVALS_` settings for the server."""
        return {}

    def converse(self, setup: AgentSetup) -> str:
        """Runs a fresh agent under `setup.run`, on PROMPT, `setup.models` and the desk's tools; returns its last words.

        Tool results go back to the model. Calls of one turn run in parallel. The provider's SDK makes no retries.
        """
        raise NotImplementedError
