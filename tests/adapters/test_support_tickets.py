"""A morning of support tickets, through LangChain under the shipped policy: one card for each exception, no other."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Event
from typing import NamedTuple

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from approvals.adapters.langchain import Gate
from approvals.resources import CONFIG
from tests.fakes.models import FakeModels, ToolCall
from tests.http import Api
from tests.waiting import eventually

CUSTOMER, COLLEAGUE, STRANGER = "dana@bakery.example", "lee@example.com", "sam@elsewhere.example"
LARGE, OVER = {"policy_rule"}, {"policy_rule", "over_budget"}
REPEAT, OUTSIDE = {"repeated_side_effect"}, {"new_recipient", "external_message"}
APPROVE, DENY, APPROVE_LATE, DENY_LATE = "approve", "deny", "approve late", "deny late"


def refund(amount, order="A7"):
    return ToolCall("refund", {"order": order, "amount": amount})


def reply(to=CUSTOMER, *cc, text="We have looked into it."):
    return ToolCall("send_reply", {"to": to, "cc": [*cc], "text": text})


class Ticket(NamedTuple):
    """What the model does between its look-ups and its closing steps, and what must come of it."""

    turns: list
    cards: list = []  # noqa: RUF012
    paid: list = []  # noqa: RUF012
    # Besides the customer, who always gets a last reply.
    reached: list = []  # noqa: RUF012
    # The refund tool does not wait for its card. The model replies meanwhile, and asks again at the end.
    goes_on: bool = False


TICKETS = [
    Ticket([]),
    Ticket([ToolCall("search_similar_tickets", {"text": "late"})]),
    Ticket([reply(CUSTOMER, COLLEAGUE)], reached=[CUSTOMER, COLLEAGUE]),
    Ticket([refund(0.99)], paid=[0.99]),
    Ticket([refund(4)], paid=[4]),
    Ticket([refund(5)], paid=[5]),
    Ticket([refund(5.01)], [(LARGE, APPROVE)], [5.01]),
    Ticket([refund(5.01)], [(LARGE, DENY)]),
    Ticket([refund(12)], [(LARGE, APPROVE)], [12]),
    Ticket([refund(12)], [(LARGE, APPROVE_LATE)], [12]),
    Ticket([refund(12)], [(LARGE, APPROVE_LATE)], [12], goes_on=True),
    Ticket([refund(300)], [(LARGE, DENY_LATE)], goes_on=True),
    Ticket([refund(300)], [(LARGE, APPROVE)], [300]),
    Ticket([refund(300)], [(LARGE, APPROVE_LATE)], [300]),
    Ticket([refund(600)], [(OVER, APPROVE)], [600]),
    Ticket([refund(600), refund(4, "B8")], [(OVER, DENY_LATE)], [4]),
    # Two refunds in one ticket.
    Ticket([[refund(4), refund(4, "B8")]], paid=[4, 4]),
    Ticket([refund(600), refund(3, "B8")], [(OVER, APPROVE)], [600, 3]),
    Ticket([[refund(12), refund(3, "B8")]], [(LARGE, APPROVE)], [12, 3]),
    Ticket([refund(300), refund(300, "B8")], [(LARGE, APPROVE), (OVER, APPROVE)], [300, 300]),
    # The model repeats itself, under a new call id or within one turn.
    Ticket([refund(4), refund(4.0)], [(REPEAT, DENY)], [4]),
    Ticket([refund(4), refund(4)], [(REPEAT, APPROVE)], [4, 4]),
    Ticket([[refund(4), refund(4)]], [(REPEAT, DENY)], [4]),
    Ticket([refund(12), refund(12)], [(LARGE, APPROVE), (LARGE | REPEAT, DENY)], [12]),
    Ticket([[refund(12), refund(12)]], [(LARGE, APPROVE), (LARGE | REPEAT, DENY)], [12]),
    Ticket([refund(12), refund(12)], [(LARGE, DENY)]),
    # Outside recipients.
    Ticket([reply(STRANGER)], [(OUTSIDE, APPROVE)], reached=[STRANGER]),
    Ticket([reply(STRANGER), reply(STRANGER)], [(OUTSIDE, DENY)]),
    Ticket([reply(CUSTOMER, STRANGER)], [(OUTSIDE, DENY_LATE)]),
    Ticket([refund(12), reply(CUSTOMER, STRANGER)], [(LARGE, APPROVE), (OUTSIDE, APPROVE)], [12], [CUSTOMER, STRANGER]),
]


def script_of(ticket):
    opening = [[ToolCall("get_ticket"), ToolCall("look_up_order", {"order": "A7"})]]
    closing = [reply(text="Is there anything else?"), ToolCall("add_note", {"text": "Handled."})]
    again = [ToolCall("get_news"), refund(ticket.turns[0].arguments["amount"])] if ticket.goes_on else []
    return [*opening, *ticket.turns, *closing, *again, ToolCall("set_status", {"status": "solved"}), "Done."]


def next_turn(request):
    first, *later = request.body["messages"]
    number = int(first["content"])
    turn = script_of(TICKETS[number])[sum(message["role"] == "assistant" for message in later)]
    return with_own_orders(turn, number)


def with_own_orders(turn, number):
    """No two tickets are about one order."""
    if isinstance(turn, list):
        return [with_own_orders(call, number) for call in turn]
    if isinstance(turn, ToolCall) and turn.name == "refund":
        return refund(turn.arguments["amount"], f"{turn.arguments['order']}-{number}")
    return turn


class Shop:
    """One ticket's tools, and what really happened at their destinations."""

    def __init__(self, wait_for_news):
        self.paid, self.reached, self.notes, self.status = [], [], [], "open"
        self._wait_for_news = wait_for_news

    def tools(self):
        def get_ticket() -> str:
            """Read the ticket."""
            return "My order came late."

        def get_news() -> str:
            """Wait until there is news of the ticket."""
            self._wait_for_news()
            return "A lead has answered."

        def look_up_order(order: str) -> str:
            """Look up an order."""
            return f"{order} was delivered."

        def search_similar_tickets(text: str) -> str:
            """Find tickets like this one."""
            return f"None says {text}."

        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            self.paid.append(amount)
            return f"{order} is refunded."

        def send_reply(to: str, cc: list[str], text: str) -> str:
            """Send an email."""
            self.reached += [to, *cc]
            return f"Sent: {text}"

        def add_note(text: str) -> str:
            """Add a note."""
            self.notes.append(text)
            return "Added."

        def set_status(status: str) -> str:
            """Set the ticket's status."""
            self.status = status
            return "Set."

        return [get_ticket, get_news, look_up_order, search_similar_tickets, refund, send_reply, add_note, set_status]


def number_of(card):
    return int(card["asker"]["task_id"])


def test_thirty_tickets_file_one_card_for_each_exception_and_no_other(serve):
    server, answers = serve(CONFIG / "support.toml"), [iter(ticket.cards) for ticket in TICKETS]
    client, lead = server.client(), server.add_person("lead@example.com", groups=["support-leads"])
    late, answered_late = {}, Event()
    shops = [Shop(lambda: answered_late.wait(60)) for _ in TICKETS]

    def work(number, model):
        with client.run(task_id=str(number), profile="support", recipients=[CUSTOMER]) as run:
            gate = Gate(run, declare={"refund": {"wait": 0}} if TICKETS[number].goes_on else None)
            create_agent(model, shops[number].tools(), middleware=[gate]).invoke({"messages": [("user", str(number))]})
        return run.id

    def answer(card):
        _, verdict = next(answers[number_of(card)], (None, DENY))
        if verdict in (APPROVE, DENY):
            return verdict == APPROVE
        late[number_of(card)] = (lead.approve if verdict == APPROVE_LATE else lead.deny, card)
        return None

    waiting = {n for n, ticket in enumerate(TICKETS) for _, verdict in ticket.cards if verdict not in (APPROVE, DENY)}
    with FakeModels(default=next_turn, record=False) as models, server.approver.answering(answer) as cards:
        model = ChatOpenAI(model="gpt-4o", base_url=models.openai_url, api_key=models.api_key, max_retries=0)
        with ThreadPoolExecutor(len(waiting) + 3) as workers:
            runs = [workers.submit(work, number, model) for number in range(len(TICKETS))]
            try:
                # No open card holds up another ticket, or the rest of its own.
                for number in set(range(len(TICKETS))) - waiting:
                    runs[number].result(60)
                eventually(lambda: late.keys() == waiting and all(shops[n].notes for n in late if TICKETS[n].goes_on))
                server.advance(45 * 60)
                for give, card in late.values():
                    give(card)
                answered_late.set()
                run_ids = [run.result(60) for run in runs]
            finally:
                answered_late.set()
                server.advance(5 * 3600)

    filed, person = defaultdict(list), Api(server.url, server.approver.token)
    for card in cards:
        filed[number_of(card)].append(set(card["reasons"]))
    assert len(TICKETS) == 30
    assert len(server.approver.cards(None)) == len(cards) == 27
    for number, (ticket, shop) in enumerate(zip(TICKETS, shops, strict=True)):
        run = person.get(f"/v1/runs/{run_ids[number]}")
        assert filed[number] == [reasons for reasons, _ in ticket.cards], number
        assert sorted(shop.paid) == sorted(ticket.paid), number
        assert shop.reached == [*ticket.reached, CUSTOMER], number
        assert (shop.notes, shop.status, run["stop_reason"]) == (["Handled."], "solved", "completed"), number
        assert Decimal(run["spend"]["payout_usd"]) == sum(Decimal(str(amount)) for amount in shop.paid), number
        # Each turn is 1,000 tokens in and 100 out, at gpt-4o's $2.50 and $10 a million.
        assert Decimal(run["spend"]["settled_usd"]) == len(script_of(ticket)) * Decimal("0.0035"), number
