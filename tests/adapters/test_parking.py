"""Whole jobs that park, through each real framework and its own persistence. The server's clock stands still."""

import asyncio
import json
import subprocess
import sys
from dataclasses import asdict, replace
from queue import SimpleQueue

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from approvals import RunStopped
from approvals.adapters import pydantic_ai
from approvals.adapters.langchain import Gate
from tests.adapters.agent_setup import Desk, desk_policy
from tests.adapters.test_docs import own_event_loop  # noqa: F401
from tests.adapters.test_versions import pretend_installed
from tests.adapters.workers import Job
from tests.commands import clean_environment
from tests.docs_examples import ROOT, blocks
from tests.fakes.models import FakeModels, Reply, ToolCall, Usage
from tests.http import Api
from tests.notifiers.channel_setup import WEBHOOK_SECRET, ChannelSetup
from tests.notifiers.receivers import Receiver
from tests.policies import budget

FRAMEWORKS = ("langgraph", "openai_agents", "pydantic_ai")
QUEUE_EXAMPLE, *WORKER_EXAMPLES = blocks("docs/parking.md", "python")
ASK_CLERK = ToolCall("ask_clerk", {"input": "Go"})


def refund(order, amount="8"):
    return ToolCall("refund", {"order": order, "amount": amount})


@pytest.fixture
def models():
    with FakeModels() as fake:
        yield fake


@pytest.fixture
def desk():
    with Desk() as served:
        yield served


@pytest.fixture
def server(serve):
    return serve(desk_policy(max_cost_usd=30, max_time="1h"))


@pytest.fixture(params=FRAMEWORKS)
def job(request, server, models, desk, tmp_path):
    return Job(request.param, "job", server.url, server.key, models.openai_url, models.api_key, desk.url, str(tmp_path))


def waits(job):
    return sorted((one["waits_for"], one["name"]) for one in job.work())


def told(models):
    return [str(result) for result in models.requests[-1].tool_results]


def run_of(server, job):
    return Api(server.url, server.key).get(f"/v1/runs?task_id={job.task_id}")["items"][0]


def test_a_worker_parks_and_is_killed_and_another_process_goes_on_after_the_answer(job, server, models, desk, tmp_path):
    approved, denied = job, replace(job, task_id="denied")
    models.script(refund(7), refund(8))
    command = [sys.executable, "-m", "tests.adapters.workers", *(json.dumps(asdict(one)) for one in (approved, denied))]
    environment = clean_environment(tmp_path, PYDANTIC_AI_NO_VERSION_CHECK="1", OPENAI_AGENTS_DISABLE_TRACING="1")
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as worker:
        try:
            [first], [second] = json.loads(worker.stdout.readline())
        finally:
            worker.kill()

    assert ({card["id"] for card in server.approver.cards()}, desk.done) == ({first["card_id"], second["card_id"]}, [])
    assert approved.work() == [first]
    server.approver.approve({"id": first["card_id"]})
    server.approver.deny({"id": second["card_id"]}, "Offer a voucher")
    assert (approved.work(), told(models)) == ("Done.", ["refund 7 went well"])
    assert (denied.work(), ["Offer a voucher" in one for one in told(models)]) == ("Done.", [True])
    assert (desk.done, len(server.approver.cards(None)), len(models.requests)) == ([("refund", 7)], 2, 4)
    assert [run_of(server, one)["stop_reason"] for one in (approved, denied)] == ["completed"] * 2


def test_parallel_calls_go_on_one_by_one_and_a_held_one_waits_its_turn(job, server, models, desk):
    models.script([ToolCall("look_up", {"order": 1}), refund(1), refund(2), refund(3)])
    assert waits(job) == [("card", "refund")] * 3
    cards = {card["action"]["arguments"]["order"]: card for card in server.approver.cards()}
    server.approver.approve(cards[2], arguments={"amount": "6"})
    assert waits(job) == [("card", "refund")] * 2
    server.approver.deny(cards[1], "No")
    assert waits(job) == [("card", "refund")]
    server.approver.approve(cards[3])
    assert (job.work(), desk.amounts) == ("Done.", ["6", "8"])
    assert desk.done == [("look_up", 1), ("refund", 2), ("refund", 3)]
    assert sorted("went well" in one for one in told(models)) == [False, True, True, True]
    assert str(models.requests[-1].body).count("A person changed this call") == 1

    both = replace(job, task_id="held")
    models.script([refund(4, "20"), refund(5, "20")])
    assert waits(both) == [("card", "refund"), ("hold", "refund")]
    server.approver.deny()
    assert waits(both) == [("card", "refund")]
    server.approver.approve()
    assert (both.work(), desk.amounts[2:], len(server.approver.cards(None))) == ("Done.", ["20"], 5)


def test_an_expired_job_stays_parked_until_a_grant_or_a_decline(job, server, person, models, desk):
    declined = replace(job, task_id="declined")
    models.script(refund(1, "1"), refund(7), refund(8))
    assert waits(job) == waits(declined) == [("card", "refund")]
    server.advance(3600)
    assert waits(job) == waits(declined) == [("grant", "refund")]
    person.post(f"/v1/runs/{run_of(server, declined)['id']}/decline", reason="Too late")
    with pytest.raises(RunStopped, match="Too late"):
        declined.work()
    server.approver.grant(run_of(server, job)["id"])
    assert waits(job) == [("card", "refund")]
    server.approver.approve()
    assert (job.work(), told(models)) == ("Done.", ["refund 1 went well", "refund 7 went well"])
    assert desk.done == [("refund", 1), ("refund", 7)]


@pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])
def test_a_sub_agent_and_a_model_call_go_on_from_where_they_parked(job, server, models, desk, streams):
    def uses_it_all(*calls):
        return Reply("Refunded.", calls, usage=Usage(1000, 3_000_000))

    job.streams = streams
    models.script(ASK_CLERK, refund(1, "1"), refund(7), uses_it_all(ToolCall("look_up", {"order": 7})), "Refunded.")
    for _ in range(2 if streams else 5):
        assert waits(job) == [("card", "refund")]
    server.advance(3600)
    assert [waits_for for waits_for, _ in waits(job)] == ["grant"]
    server.approver.grant(run_of(server, job)["id"], max_cost_usd=30, max_actions=40)
    assert waits(job) == [("card", "refund")]
    assert server.approver.approve()["sub_agent"] == "clerk"

    # The clerk's model call, and then the boss's, each find the money gone.
    for sub_agent, heard in (("clerk", 2), (None, 3)):
        assert waits(job) == waits(job) == [("card", "model")]
        assert (server.approver.approve()["sub_agent"], len(told(models))) == (sub_agent, heard)
    assert (job.work(), told(models), len(models.requests)) == ("Done.", ["Refunded."], 6)
    assert desk.done == [("refund", 1), ("refund", 7), ("look_up", 7)]
    assert "wait_for_approval" not in str([request.body for request in models.requests])
    assert len(server.approver.cards(None)) == 4


@pytest.mark.parametrize("job", ["openai_agents"], indirect=True)
def test_a_sub_agent_that_ends_at_its_first_tool_does_not_end_at_a_parked_model_call(job, server, models):
    job.clerk_ends = "stop_on_first_tool"
    models.script(Reply("", (ASK_CLERK,), usage=Usage(1000, 3_000_000)), ToolCall("look_up", {"order": 7}))
    parked_models = []
    while (parked := job.work()) != "Done.":
        card = server.approver.approve({"id": parked[0]["card_id"]})
        parked_models += [card["sub_agent"]] if parked[0]["name"] == "model" else []
    assert (told(models), "clerk" in parked_models) == (["look_up 7 went well"], True)


def test_a_tool_node_s_other_calls_end_first_and_no_resume_value_is_an_answer(server, desk):
    async def slow_look_up() -> str:
        """Ends only after the refund has been parked."""
        await asyncio.to_thread(server.approver.next_card)
        await run.as_async().refresh()
        return desk.do("look_up", 0)

    # The run has no task id, and its card is answered before its block is left.
    with server.client().run() as run:
        gate, thread = Gate(on_pending="interrupt"), {"configurable": {"thread_id": "1"}}
        node = ToolNode([*desk.tools(), slow_look_up], awrap_tool_call=gate.awrap_tool_call)
        graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
        calls = [
            {"id": "1", "name": "slow_look_up", "args": {}},
            {"id": "2", "name": "refund", "args": refund(7).arguments},
        ]
        asked = {"messages": [{"role": "ai", "content": "", "tool_calls": calls}]}
        for start in (asked, Command(resume="approved"), Command(resume=True)):
            assert asyncio.run(graph.ainvoke(start, thread))["__interrupt__"]
        server.approver.deny()
    assert (desk.done, run.refresh().status) == ([("look_up", 0)] * 3, "running")


def test_parking_is_refused_on_a_version_that_would_drop_a_parked_call(tmp_path, monkeypatch):
    pretend_installed(tmp_path, "pydantic-ai-slim", "2.62")
    monkeypatch.syspath_prepend(tmp_path)
    pydantic_ai.Gate()
    with pytest.raises(ImportError, match=r'"interrupt" cannot start.* Run: pip install "pydantic-ai-slim'):
        pydantic_ai.Gate(on_pending="interrupt")


def test_on_pending_takes_only_its_two_values():
    with pytest.raises(ValueError, match='"wait" or "interrupt"'):
        Gate(on_pending=print)


@pytest.mark.usefixtures("own_event_loop")
@pytest.mark.parametrize("example", WORKER_EXAMPLES, ids=FRAMEWORKS)
def test_the_manual_s_webhook_requeues_the_job_at_each_turn(example, serve, models, desk, monkeypatch, tmp_path):
    names = {tool.__name__: tool for tool in desk.tools()}
    names |= {"SECRET": WEBHOOK_SECRET, "queue": SimpleQueue(), "prompt_of": lambda task_id: "Refund order 7"}
    exec(QUEUE_EXAMPLE + example, names)

    def requeued():
        """What each job returns that the webhooks since the last call have queued."""
        server.advance(0)
        ChannelSetup(server).drained("webhook")
        while receiver.requests:
            names["receive"](*receiver.requests.pop(0))
        jobs = [names["queue"].get() for _ in range(names["queue"].qsize())]
        return [names["work"](*job) for job in jobs if job[1] == "ticket-7"]

    with Receiver() as receiver:
        server = serve(desk_policy() + budget("team", per=[]), settings=receiver.settings)
        monkeypatch.chdir(tmp_path)
        own = {"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.key}
        for name, value in (own | {"OPENAI_BASE_URL": models.openai_url, "OPENAI_API_KEY": models.api_key}).items():
            monkeypatch.setenv(name, value)
        agent = Api(server.url, server.key)
        agent.ask(agent.open(), max_cost_usd=11)
        models.script(refund(7, "10"))

        assert (names["work"]("default", "ticket-7"), requeued(), len(server.approver.cards())) == (None, [], 1)
        server.approver.top_up("team", add_usd=50, reason="A busy month")
        assert (requeued(), [card["action"]["name"] for card in server.approver.cards()]) == ([None], ["refund"])
        server.advance(600)
        assert requeued() == [None]
        server.approver.grant(agent.get("/v1/runs?task_id=ticket-7")["items"][0]["id"], max_cost_usd=12)
        assert requeued() == [None]
        server.approver.approve()
        assert (requeued(), requeued(), desk.done) == (["Done."], [], [("refund", 7)])
        assert names["work"]("default", "ticket-7") is None

        handed = {}
        names["hand_to_a_person"] = handed.__setitem__
        run = agent.open(task_id="ticket-8")
        agent.post(f"/v1/runs/{run['id']}/finish", reason="cancelled")
        assert (names["work"]("default", "ticket-8"), handed["ticket-8"].reason) == (None, "cancelled")
        assert "run was cancelled" in str(handed["ticket-8"])
