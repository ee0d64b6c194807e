from tests.connections.ssh_server import add_unlisted_ssh
from tests.policies import policy
from tests.service.jobs import RISKY, count_events, gist


def test_every_post_has_one_effect_however_often_it_is_sent_and_refuses_another_body(start):
    job, tried = start('[budgets.whole_team]\nperiod = "day"\nmax_cost_usd = 100\n'), set()

    def twice(api, path, body, other=None):
        first = api.post(path, "k", **body)
        events = count_events(job)
        assert api.post(path, "k", **body) == first
        assert count_events(job) == events
        if other:
            assert api.send("POST", path, other, key="k").json()["code"] == "idempotency_conflict"
        tried.add("/".join("{id}" if "_" in part else part for part in path.split("/")))
        return first

    twice(job.agent, "/v1/runs", {}, {"purpose": "x"})
    allowed = twice(job.agent, f"{job.path}/actions", {"name": "a", "effect": "read"}, {"name": "b"})
    twice(job.agent, f"/v1/actions/{allowed['action_id']}/settle", {"outcome": "unknown"}, {"outcome": "failed"})
    for verb in ("approve", "deny"):
        twice(job.person, f"/v1/cards/{job.ask(verb, **RISKY)['card']['id']}/{verb}", {}, {"comment": "x"})
    given = job.approve(job.ask("again", **RISKY), standing={"for": "run"})["standing"]
    twice(job.person, f"/v1/standing/{given['id']}/revoke", {})
    twice(job.agent, f"/v1/actions/{job.ask(**RISKY)['action_id']}/withdraw", {})
    add_unlisted_ssh(job.server)
    twice(job.agent, f"{job.path}/ssh", {"connection": "web1", "command": "a"}, {"connection": "web1", "command": "b"})
    twice(job.person, f"{job.path}/revoke-token", {})
    twice(job.person, f"{job.path}/cancel", {})
    twice(job.agent, f"{job.path}/finish", {"note": "a"}, {"note": "b"})
    twice(job.person, f"{job.path}/decline", {}, {"reason": "x"})
    twice(job.person, f"{job.path}/grant", {}, {"reason": "x"})
    twice(job.person, "/v1/budgets/whole_team/top-up", {"add_usd": 1, "reason": "x"}, {"add_usd": 2, "reason": "x"})
    replay = {"policy": policy(), "until": "2001-01-01"}
    twice(job.person, "/v1/policy/replays", replay, replay | {"days": 1})

    routes = job.agent.get("/openapi.json")["paths"]
    assert tried == {path for path, methods in routes.items() if "post" in methods and path.startswith("/v1")}


def test_a_repeat_gets_the_state_as_it_is_now(start):
    job = start()
    job.approve(job.ask(key="k", **RISKY))
    claimed, unsettled = job.ask(key="k", **RISKY), job.ask(key="other")

    assert job.ask(key="k", **RISKY) == claimed | {"run": unsettled["run"]}
    job.agent.settle(claimed, "unknown")
    assert job.gets(key="k", **RISKY) == "already_settled"
    job.agent.settle(claimed, reference="r-1")
    assert (job.gets(key="k", **RISKY), job.ask(key="k", **RISKY)["reference"]) == ("already_done", "r-1")
    job.person.post(f"{job.path}/cancel")
    assert (gist(unsettled), job.gets(key="other")) == ("allow", "cancelled")


def test_a_key_is_private_to_its_caller(start):
    assert start().agent.open(key="k")["id"] != start().agent.open(key="k")["id"]
