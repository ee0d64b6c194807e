"""Generated jobs crash, are reopened and are granted, against a destination that counts what reaches it."""

import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import AlreadyDone, Denied, Pending, RunStopped, tool
from tests.policies import policy

MOMENTS = ("before asking", "before the work", "after the work", "after settling")


class Crash(BaseException):
    """The process dies: nothing more is said to the service."""


@dataclass
class Style:
    operation: bool
    # How many pieces share each value of the arguments, or None for no arguments.
    same_arguments: int | None
    destination: bool
    token: str | None
    pays: bool

    def fields(self, number):
        return {
            "effect": "write",
            "operation": f"piece-{number}" if self.operation else None,
            "arguments": self.same_arguments and {"n": number // self.same_arguments},
            "destination": "pay.example.com" if self.destination else None,
            "idempotency_token": {"stable": f"token-{number}", "fresh": uuid.uuid4().hex}.get(self.token),
            "payout_usd": 1 if self.pays else None,
            "max_cost_usd": f"0.{uuid.uuid4().int % 9 + 1:03}" if self.token == "fresh" else None,
        }


class Job:
    """It runs from its start each time. Its approver looks at the destination before answering a card."""

    first = 0

    def __init__(self, server, style, pieces, crashes):
        self.server, self.style, self.pieces, self.crashes = server, style, pieces, list(crashes)
        self.client, self.task_id = server.client(on_pending=self.answer), uuid.uuid4().hex
        self.arrived, self.tokens, self.refused, self.cards = Counter(), set(), set(), []

    def answer(self, card):
        self.cards.append(card["reasons"])
        (self.server.approver.deny if self.arrived[self.current] else self.server.approver.approve)(card)

    def may_crash(self, moment):
        if self.crashes and self.crashes[0] == (self.current, moment):
            self.crashes.pop(0)
            raise Crash

    def do(self, run, number):
        self.current, fields = number, self.style.fields(number)
        self.may_crash("before asking")
        try:
            action = run.ask("send", **fields)
        except AlreadyDone as done:
            assert self.arrived[number], f"piece {number} was skipped as {done.reference}"
            return
        except Denied:
            self.refused.add(number)
            return
        self.may_crash("before the work")
        token = fields["idempotency_token"]
        self.arrived[number] += token is None or token not in self.tokens
        self.tokens.add(token)
        self.may_crash("after the work")
        action.settle(reference=f"piece-{number}")
        self.may_crash("after settling")

    def run_to_its_end(self, writes_a_run):
        for _ in range(50):
            run = self.client.run(task_id=self.task_id, limits={"max_side_effects": writes_a_run})
            try:
                with suppress(Crash):
                    for number in range(self.first, self.pieces):
                        self.do(run, number)
                    return run.finish()
            except RunStopped:
                self.server.approver.grant(run.id, max_side_effects=writes_a_run)
        raise AssertionError("the job never ended")


class CheckpointingJob(Job):
    """It pays the given vendors, with no operations, and resumes after the last piece that it saw through."""

    def __init__(self, server, vendors, crashes):
        super().__init__(server, self, len(vendors), crashes)
        self.vendors = vendors

    def fields(self, number):
        arguments = {"vendor": self.vendors[number]}
        return {"effect": "write", "arguments": arguments, "payout_usd": 1, "idempotency_token": None}

    def do(self, run, number):
        super().do(run, number)
        self.first = number + 1


STYLES = st.builds(
    Style,
    operation=st.booleans(),
    same_arguments=st.sampled_from([1, None, 2, 6]),
    destination=st.booleans(),
    token=st.sampled_from([None, "stable", "fresh"]),
    pays=st.booleans(),
)
CRASHES = st.lists(st.tuples(st.integers(0, 5), st.sampled_from(MOMENTS)), max_size=4).map(sorted)


@pytest.fixture
def server(serve):
    # Every example is a task that pays the same vendors.
    return serve(policy(write="*", max_payout_usd=1000, daily_runs=10_000, repeated_payout_window="off"))


def test_each_piece_of_work_happens_once_or_its_program_is_told(server):
    @settings(max_examples=150)
    @given(STYLES, st.integers(1, 6), CRASHES, st.integers(1, 7))
    def check(style, pieces, crashes, writes_a_run):
        job = Job(server, style, pieces, crashes)
        job.run_to_its_end(writes_a_run)

        assert max(job.arrived.values(), default=0) <= 1
        assert set(+job.arrived) | job.refused == set(range(pieces))
        # Work that can be told apart, and was never left in doubt, needs nobody.
        is_distinct = style.same_arguments == 1 or (style.operation and style.same_arguments is None)
        if is_distinct and not {moment for _, moment in crashes} & {"before the work", "after the work"}:
            assert (job.cards, job.refused) == ([], set())

    check()


def test_a_job_that_resumes_from_a_checkpoint_with_new_work_loses_no_twin(server):
    twins = st.lists(st.sampled_from("abc"), min_size=1, max_size=3)

    @settings(max_examples=40)
    @given(st.lists(twins, min_size=2, max_size=3), st.booleans())
    def check(stretches, is_granted):
        # Each opening begins with a vendor of its own, and goes on to some that others have paid too.
        vendors = [vendor for number, stretch in enumerate(stretches) for vendor in (number, *(stretch * 3)[:3])]
        crashes = [] if is_granted else [(number, "before asking") for number in range(4, len(vendors), 4)]
        job = CheckpointingJob(server, vendors, crashes)
        job.run_to_its_end(4 if is_granted else 100)

        assert job.arrived == Counter(range(len(vendors)))
        assert job.cards == [["repeated_side_effect"]] * (len(vendors) - len(set(vendors)))

    check()


def test_invoices_that_state_only_their_operation_are_each_sent_once_across_a_grant(server):
    sent, client = [], server.client()

    def send_all(run):
        def send(number):
            sent.append(number)
            return f"ref-{number}"

        fields = {"effect": "write", "destination": "billing.example.com"}
        return [run.once("send_invoice", lambda _, n=n: send(n), operation=f"invoice-{n}", **fields) for n in range(6)]

    with pytest.raises(RunStopped) as stop, client.run(task_id="march", limits={"max_side_effects": 4}) as run:
        send_all(run)
    server.approver.grant(stop.value.run_id)
    with client.run(task_id="march") as run:
        assert send_all(run) == [f"ref-{n}" for n in range(6)]

    assert (sent, server.approver.cards(None), run.data["left_undone"]) == (list(range(6)), [], [])


def test_a_retried_write_with_a_made_up_operation_is_not_repeated_by_a_restart(server):
    paid, client = [], server.client()
    client.run(task_id="t").retry("pay", paid.append, effect="write")
    with server.approver.answering(lambda card: False) as cards, pytest.raises(Denied):
        client.run(task_id="t").retry("pay", paid.append, effect="write")

    assert (len(paid), [card["reasons"] for card in cards]) == (1, [["repeated_side_effect"]])


def test_a_run_that_completes_without_what_was_still_being_asked_says_so(server, caplog):
    client = server.client()
    run = client.run(task_id="t", limits={"max_side_effects": 0})
    with pytest.raises(RunStopped):
        run.ask("send_invoice", effect="write", arguments={"n": 5})
    server.approver.grant(run.id)
    with client.run(task_id="t") as run:
        pass

    [asked] = run.handoff()["asking"]
    assert (run.stop_reason, run.data["left_undone"]) == ("completed", [asked["action_id"]])
    assert "without doing 1 write" in caplog.text


@pytest.mark.parametrize("operation", [None, "refund-7"])
@pytest.mark.parametrize("answer", ["deny", "edit"])
def test_a_write_that_a_person_denies_or_changes_after_a_grant_is_not_left_undone(server, caplog, answer, operation):
    paid, client = [], server.client()
    fields = {"destination": "pay.prod.example.com", "operation": operation}
    refund = tool(name="refund", **fields)(lambda amount: paid.append(amount))
    run = client.run(task_id="t")
    for name in ("refund", "credit"):
        with pytest.raises(Pending):
            run.ask(name, wait=0, arguments={"amount": 300}, **fields | {"operation": operation and f"{name}-7"})
    server.advance(run.remaining + 1)
    server.approver.grant(run.id)

    answers = {"deny": server.approver.deny, "edit": partial(server.approver.approve, arguments={"amount": 50})}
    with server.client(on_pending=answers[answer]).run(task_id="t") as run, suppress(Denied):
        refund(300)

    assert paid == ([50] if answer == "edit" else [])
    assert [work["name"] for work in run.handoff()["asking"]] == ["credit"]
    assert "without doing 1 write" in caplog.text


@pytest.mark.parametrize("result", [lambda n: n, lambda n: {"job": n}, lambda n: object()])
def test_decorated_calls_whose_results_differ_are_no_loop(server, result):
    results = map(result, range(100))
    next_job = tool(name="next_job", effect="read")(lambda: next(results))
    settings_of = tool(name="settings_of", effect="read")(lambda name: "the same")
    with server.client().run():
        for _ in range(6):
            next_job(), settings_of("queue")
        with pytest.raises(RunStopped, match="kept repeating"):
            for _ in range(4):
                settings_of("queue")
