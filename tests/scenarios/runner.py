"""Plays a scenario: the steps of an agent, through any client, and of the people and the network around it.

A scenario is a list of steps, or has `steps` that are played once `for_each` value, which is then `$each`. A step's
first key is its verb: one of `World`'s, or a call of the client (`CALLS`). It may also have:

- `expect`: part of the outcome. Text may be matched with `{contains: ...}` or `{lacks: ...}`. No error is expected
  unless it names one.
- `as`: a name for the outcome, which later steps read as `$name.field`. The last error is `$error`.
- `of`: the name of the client, run or action that is called.
- `meanwhile: true`: go on to the next step at once. `join` has the outcome.

Lengths of time are seconds.
"""

import uuid
from pathlib import Path

import yaml

from tests.client import faulty_proxy
from tests.http import Api
from tests.waiting import eventually

FOLDER = Path(__file__).parent
POLICY = (FOLDER / "policy.toml").read_text()
# For each call: what it is made on, and the name of its outcome, unless the step says otherwise.
CALLS = {
    "connect": ("", "client"),
    "announced": ("client", "announced"),
    "open": ("client", "run"),
    "attach": ("client", "run"),
    "deliver": ("client", "delivered"),
    "withdraw": ("client", "withdrawn"),
    "ask": ("run", "action"),
    "action": ("run", "action"),
    "settle": ("action", "settled"),
    "child": ("run", "child"),
    "handoff": ("run", "handoff"),
    "abort": ("client", "aborted"),
    **dict.fromkeys(("leave", "finish", "refresh", "wait_for_grant"), ("run", None)),
}


def load(*paths):
    return {name: scenario for path in paths for name, scenario in yaml.safe_load(path.read_text()).items()}


def play(scenario, driver, server):
    scenario = scenario if isinstance(scenario, dict) else {"steps": scenario, "for_each": [None]}
    for each in scenario["for_each"]:
        with faulty_proxy.FaultyProxy(server.url) as proxy:
            world = World(driver, server, proxy, each)
            for step in [{"connect": None}, *scenario["steps"]]:
                world.take(step)
            assert not world.calls, "A call was never joined."


class World:
    def __init__(self, driver, server, proxy, each):
        self.driver, self.server, self.proxy = driver, server, proxy
        self.person = Api(server.url, server.approver.token)
        self.known = {
            "each": each,
            "task": uuid.uuid4().hex,
            "server": {"url": server.url},
            "proxy": {"url": proxy.url},
        }
        self.calls = []

    def take(self, step):
        verb = next(iter(step))
        assert step.keys() <= {verb, "expect", "as", "of", "meanwhile"}, step
        given = self._filled(step[verb]) or {}
        if verb in CALLS:
            on, name = step.get("of", CALLS[verb][0]), step.get("as", CALLS[verb][1])
            defaults = {"url": self.proxy.url, "token": self.server.key} if verb == "connect" else {}
            defaults |= {"id": self.calls[-1][0].id} if verb == "abort" else {}
            self.calls.append((self.driver.call(verb, on, name or on, defaults | given), name or on))
            if step.get("meanwhile"):
                return
            verb, given = "join", {}
        outcome = getattr(self, verb)(**given) or {}
        expected = {"error": None} | self._filled(step.get("expect", {}))
        assert _part(outcome, expected) == expected, (step, self.known["each"], outcome.get("message"))

    def _filled(self, value):
        if isinstance(value, dict):
            return {name: self._filled(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._filled(inner) for inner in value]
        if isinstance(value, str) and value.startswith("$"):
            path, value = value[1:].split("."), self.known
            for name in path:
                value = value[name]
        return value

    def join(self):
        """The outcome of the latest call that is still under way."""
        call, name = self.calls.pop()
        outcome = call.result(60)
        self.known["error" if outcome.get("error") else name] = outcome
        return outcome

    def approve(self, **answer):
        self.server.approver.approve(self._pending_card(), **answer)

    def deny(self, comment=None):
        self.server.approver.deny(self._pending_card(), comment)

    def grant(self, run=None, **limits):
        self.server.approver.grant(run or self.known["run"]["id"], **limits)

    def decline(self, reason):
        self.person.post(f"/v1/runs/{self.known['run']['id']}/decline", reason=reason)

    def cancel(self):
        self.person.post(f"/v1/runs/{self.known['run']['id']}/cancel")

    def advance(self, seconds):
        self.server.advance(seconds)

    def stop_server(self):
        self.server.stop()

    def start_server(self):
        self.server.start()

    def fault(self, on_route, first=(), always=None):
        """What the network does to the requests whose path ends in `on_route`."""
        if always:
            self.proxy.always(on_route, _fault(always), after=map(_fault, first))
        else:
            self.proxy.first(on_route, *map(_fault, first))

    def waiting(self, on_route):
        """Until the agent has asked the server to hold an answer back."""
        self.proxy.wait_until(lambda: any(seen.wait for seen in self.proxy.requests(on_route)[-1:]))

    def heard_of_card(self):
        """Until the client has announced a card."""
        eventually(lambda: self.driver.call("announced", "client", "announced", {}).result(60)["cards"])

    def sent(self, on_route=None):
        seen = self.proxy.requests(on_route) if on_route else self.proxy.seen
        return {"requests": len(seen), "keys": len({request.key for request in seen} - {None})}

    def recorded(self, at_least=0):
        """What the server holds for the run, once it has so many actions. Lists are oldest first."""
        path = f"/v1/runs/{self.known['run']['id']}"
        eventually(lambda: len(self.person.get(f"{path}/actions")["items"]) >= at_least)
        actions = sorted(self.person.get(f"{path}/actions")["items"], key=lambda action: action["id"])
        return {"run": self.person.get(path), "actions": actions, "cards": self._cards("all")[::-1]}

    def _cards(self, status):
        cards = self.person.get(f"/v1/cards?status={status}&limit=1000")["items"]
        runs = {self.known[name]["id"] for name in ("run", "child") if name in self.known}
        return [card for card in cards if card["run_id"] in runs]

    def _pending_card(self):
        return eventually(lambda: self._cards("pending"))[0]


def _fault(stated):
    match stated:
        case "hang_up" | "drop_reply" | "hang" | "hold_reply" | "pass_on":
            return getattr(faulty_proxy, stated)
        case {"status": status}:
            text = stated.get("text", "") * stated.get("times", 1)
            return faulty_proxy.answer(status, text, **stated.get("headers", {}))
        case {"garble": changes}:
            return faulty_proxy.garble(lambda got: got | changes | {"run": got["run"] | changes.get("run", {})})
    raise ValueError(f"No such fault: {stated}")


def _part(outcome, expected):
    """The part of the outcome that `expected` is about, so that a mismatch is shown as a difference."""
    match expected, outcome:
        case {"contains": words}, str() if words in outcome:
            return expected
        case {"lacks": words}, str() if words not in outcome:
            return expected
        case dict(), dict():
            return {name: _part(outcome.get(name), inner) for name, inner in expected.items()}
        case list(), list() if len(outcome) == len(expected):
            return [_part(*pair) for pair in zip(outcome, expected, strict=True)]
    return outcome
