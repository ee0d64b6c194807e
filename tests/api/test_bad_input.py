import json
import socket

from tests.connections.ssh_server import add_unlisted_ssh
from tests.policies import policy
from tests.service.jobs import RISKY, count_events

AMOUNTS = [-1, "-0.01", "NaN", "1e400", "8,50", True, [1], 10**30]
COUNTS = [-1, 1.5, "many", True, 10**30]
TEXTS = [1, ["a", 1], "a\0b", "\ud800", "x" * 30_000]
WRONG = {
    "runs": {"task_id": [*TEXTS, " "], "profile": ["absent"], "purpose": TEXTS, "tags": ["a", {"a colour?": "red"}]},
    "actions": {
        "name": [*TEXTS, None, ""],
        "kind": ["thing"],
        "destination": [*TEXTS, "a b"],
        "recipients": [*TEXTS, ["a"] * 1001],
        "max_cost_usd": [*AMOUNTS, float("nan"), float("inf")],
        "max_tokens": COUNTS,
        "usage": [1, {"cache_read_tokens": 1}],
        "repeat": ["yes", 1],
        "arguments": [{"a": ["\0"]}, {"\udfff": 1}, [float("nan")], json.loads("[" * 64 + "]" * 64)],
    },
    "ssh": {"connection": [*TEXTS, None], "command": [*TEXTS[:4], None, " ", "x" * 32_001], "repeat": ["yes"]},
    "settle": {"outcome": ["ok", None], "cost_usd": AMOUNTS, "tokens": COUNTS, "retry_after": [-1, "soon"]},
    "finish": {"reason": ["time_limit"], "note": TEXTS},
    "replays": {"policy": [*TEXTS, None, "", "[profiles.a]\nmax_actions = -1"], "days": COUNTS, "profile": ["absent"]},
    "approve": {
        "add_usd": AMOUNTS,
        "add_tokens": [*COUNTS, 5],
        "comment": TEXTS,
        "arguments": [1, "a", [1], {"a": "\0"}],
        "standing": [
            1,
            {},
            *({"for": length} for length in (0, -1, "2d", "ever", True)),
            {"for": "1h", "max_uses": 0},
            {"for": "1h", "max_usd": 5},
        ],
    },
    "grant": {"limits": [1, {"max_time": "1y"}, {"max_cost_usd": -1}, {"max_calls": 1}], "reason": TEXTS},
}


def problem(reply):
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == reply.status
    return reply.status, reply.json()["code"]


def test_a_bad_field_is_refused_by_name_and_changes_nothing(start):
    job = start()
    targets = {
        "runs": (job.agent, "/v1", {}),
        "actions": (job.agent, job.path, {"name": "x"}),
        "ssh": (job.agent, job.path, {"connection": "web1", "command": "true"}),
        "settle": (job.agent, f"/v1/actions/{job.ask()['action_id']}", {"outcome": "failed"}),
        "finish": (job.agent, job.path, {}),
        "approve": (job.person, f"/v1/cards/{job.ask(**RISKY)['card']['id']}", {}),
        "grant": (job.person, job.path, {}),
        "replays": (job.person, "/v1/policy", {"policy": policy()}),
    }
    before = job.view(), count_events(job)
    for verb, (api, path, sound) in targets.items():
        for field, values in (WRONG[verb] | {"surprise": [1]}).items():
            for value in values:
                reply = api.send("POST", f"{path}/{verb}", raw=json.dumps(sound | {field: value}))
                assert problem(reply) == (422, "invalid_request"), (verb, field, value)
                assert reply.json()["detail"].startswith(field)
                assert next(iter(reply.json()["fields"])).startswith(field)

    assert (job.view(), count_events(job), len(job.agent.get("/v1/runs")["items"])) == (*before, 1)


def test_a_body_that_is_no_json_object_is_refused(start):
    job = start()
    bodies = dict.fromkeys([b"{", b"name=x", b'{"name": "\xff"}', b'{"a": ' + b"9" * 5000 + b"}"], 400)
    bodies |= dict.fromkeys([b"[]", b"null", b"[" * 10**6, b'{"name": "x", "max_cost_usd": 1e400}'], 422)

    assert {raw: problem(job.agent.send("POST", f"{job.path}/actions", raw=raw))[0] for raw in bodies} == bodies
    assert "many more" in job.agent.refused("/v1/runs", **{f"f{n}": 1 for n in range(10_000)})["detail"]


def test_the_largest_and_deepest_body_is_taken_and_one_byte_more_is_not(start):
    job = start()
    body = json.dumps({"name": "x", "arguments": json.loads("[" * 63 + "]" * 63)}).encode().ljust(4 * 2**20)

    assert job.agent.send("POST", f"{job.path}/actions", raw=body).json()["decision"] == "pending"
    assert problem(job.agent.send("POST", f"{job.path}/actions", raw=iter([body, b" "]))) == (413, "body_too_large")


def test_a_body_declared_too_large_is_refused_before_it_is_sent(start):
    job = start()
    head = f"POST /v1/runs HTTP/1.1\r\nAuthorization: Bearer {job.agent.token}\r\nContent-Length: {10**12}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", job.server.port), timeout=60) as connection:
        connection.sendall(head.encode())

        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_bad_query_or_key_is_refused_by_name(start):
    job = start()
    lists = ["/v1/runs?limit=0", "/v1/runs?task_id=%00", "/v1/runs?cursor=x", "/v1/cards?status=x", "/v1/cards?page=2"]
    requests = [("GET", path) for path in (*lists, f"{job.path}/actions?cursor=x")]
    for method, path in [*requests, *(("POST", f"/v1/runs?wait={wait}") for wait in (61, -1, "nan"))]:
        assert list(job.person.send(method, path).json()["fields"]) == [path.split("?")[1].split("=")[0]]
    assert list(job.agent.send("POST", "/v1/runs", key="k" * 257).json()["fields"]) == ["Idempotency-Key"]


def test_an_unknown_id_is_not_found_on_every_route(start):
    job = start()
    real = job.ask(**RISKY)["action_id"]
    needed = {"actions": {"name": "x"}, "settle": {"outcome": "failed"}, "top-up": {"reason": "x"}}
    needed["ssh"] = {"connection": "web1", "command": "true"}
    add_unlisted_ssh(job.server)
    routes = [(method, path) for path, all_ in job.agent.get("/openapi.json")["paths"].items() for method in all_]
    for method, path in [route for route in routes if "{id}" in route[1]]:
        body = needed.get(path.rpartition("/")[2])
        for unknown in ("x", "%00", "run_%00", "%ff", real + "0", "run_" + "f" * 5000):
            url = path.replace("{id}", unknown)
            replies = [api.send(method.upper(), url, body, key="k") for api in (job.agent, job.person)]
            assert {problem(reply)[0] for reply in replies} in ({404}, {403, 404}), url
    assert problem(job.agent.send("GET", "/v1/nothing")) == (404, "not_found")
    assert problem(job.agent.send("DELETE", job.path)) == (405, "method_not_allowed")
