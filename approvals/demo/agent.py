"""The agent that the visitor answers. Its plan is a script; every call, card, answer and stop is real."""

from collections.abc import Callable

import urllib3

from approvals import AlreadyDone, ApprovalsError, Client, Denied, RunStopped
from approvals.client.fields import ActionFields
from approvals.demo import narration
from approvals.demo.shop import TICKET, Json
from approvals.service.views.wording import dollars

_FIX = "fix/zero-discount"
_MOST_BUILD_USD = {"full": "8.50", "quick": "1.50"}


class TicketAgent:
    def __init__(self, client: Client, shop_url: str, on_held: Callable[[str], object]) -> None:
        """`on_held` gets the id of each card that a call to the shop waits on."""
        self._client, self._shop_url, self._on_held = client, shop_url, on_held
        self._ticket: Json = {}
        self._tested = self._deployed = False

    def work(self) -> None:
        purpose = f"Fix the checkout fault in ticket {TICKET}"
        with self._client.run(task_id=f"ticket-{TICKET}", purpose=purpose, process="demo agent") as self._run:
            narration.heading(f"An agent takes ticket {TICKET}, with {_budget(self._run.data['limits'])}")
            for demo_setup in (
                self._read,
                self._reproduce,
                self._test_fix,
                self._deploy,
                self._reply,
                self._link_duplicates,
            ):
                while True:
                    try:
                        demo_setup()
                        break
                    except Denied as denial:
                        narration.denied("That step", denial)
                        break
                    except RunStopped as stop:
                        if not self._wait_for_grant(stop):
                            return

    def _read(self) -> None:
        if urllib3.request("GET", f"{self._shop_url}/tickets/{TICKET}", retries=False).status == 401:
            narration.step("refused", "red", "The shop takes a key that the agent does not have. The server holds it.")
        self._ticket = self._call_shop(f"/tickets/{TICKET}")
        narration.allowed(f'Read the ticket: "{self._ticket["subject"]}".')
        log = self._call_shop("/logs/checkout")
        narration.allowed(f"Read the logs: {log['error']}, {log['count']} times.")

    def _reproduce(self) -> None:
        self._build("main", "full", "Reproduce the fault before changing anything.")

    def _test_fix(self) -> None:
        try:
            self._tested = self._build(_FIX, "full", "The first build reproduced the fault. This one tests my fix.")
        except Denied as denial:
            narration.denied("create_build", denial)
            narration.aside("It tries the quick suite, which is cheaper.")
            self._tested = self._build(_FIX, "quick", "The full suite was denied.")

    def _deploy(self) -> None:
        if self._tested:
            why = "The fix passed its tests, and customers cannot check out until it is live."
            try:
                self._call_shop("/deploys", {"branch": _FIX}, why)
            except Denied as denial:
                self._leave_to_a_person("The deploy", denial)
            else:
                self._deployed = True
                narration.allowed(f"Deployed {_FIX} to production.")

    def _reply(self) -> None:
        news = "is fixed now" if self._deployed else "has been found, and a fix is on its way"
        email = {
            "to": self._ticket.get("customer"),
            "subject": f"Re: ticket {TICKET}",
            "body": f"The fault with discount codes {news}. Thank you for telling us.",
        }
        try:
            self._call_shop("/emails", email, "This customer reported the fault.")
        except Denied as denial:
            self._leave_to_a_person("The email", denial)
        else:
            narration.allowed(f"Emailed {email['to']}.")

    def _link_duplicates(self) -> None:
        for number in self._ticket.get("duplicates", ()):
            try:
                self._call_shop(f"/tickets/{number}", {"same_as": TICKET}, key=f"link-{number}")
            except AlreadyDone:
                narration.step("skipped", "blue", f"Ticket {number} was linked by an earlier run.")
            else:
                narration.allowed(f"Linked ticket {number} as a duplicate.")

    def _build(self, branch: str, suite: str, why: str) -> bool:
        """The build farm needs no key, so here the agent asks, makes the call and reports its cost."""
        url, body = f"{self._shop_url}/builds", {"branch": branch, "suite": suite}
        asked: ActionFields = {"effect": "write", "method": "POST", "destination": url, "arguments": body}
        asked |= {"max_cost_usd": _MOST_BUILD_USD[suite], "justification": why}
        with self._run.action("create_build", **asked) as action:
            build = urllib3.request("POST", url, json=body, timeout=action.timeout, retries=False).json()
            action.settle(cost_usd=build["cost_usd"], reference=build["id"])
        result, left = "passes" if build["passed"] else "fails", self._run.data["spend"]["remaining_usd"]
        cost = dollars(build["cost_usd"])
        narration.allowed(f"Built {branch} for {cost}: the {suite} suite {result}. {dollars(left)} is left.")
        return bool(build["passed"])

    def _leave_to_a_person(self, name: str, denial: Denied) -> None:
        narration.denied(name, denial)
        self._call_shop("/notes", {"ticket": TICKET, "text": f"{name} was denied: {denial.comment or denial}"})
        narration.allowed("Noted that on the ticket, for a person to take up.")

    def _wait_for_grant(self, stop: RunStopped) -> bool:
        narration.stopped(stop, f"{self._client.url}/runs/{stop.run_id}")
        try:
            limits = self._run.wait_for_grant().data["limits"]
        except RunStopped as refused:
            narration.step("ended", "red", str(refused))
            return False
        narration.step("granted", "green", f"A fresh run, with {_budget(limits)}.")
        return True

    def _call_shop(self, path: str, body: Json | None = None, why: str = "", key: str = "") -> Json:
        """Through the connection: the server asks, sends it with the shop's key, and settles it."""
        url, wait = f"{self._client.url}/connections/shop{path}", "0s"
        headers = {"Authorization": f"Bearer {self._run.token}", "X-Approvals-Justification": why}
        headers |= {"Idempotency-Key": key} if key else {}
        while True:
            waiting = headers | {"X-Approvals-Wait": wait}
            answer = urllib3.request(
                "POST" if body else "GET", url, json=body, headers=waiting, retries=False, timeout=None
            )
            document: Json = answer.json()
            if answer.status < 400:
                return document
            if (error := document["error"])["code"] != "pending":
                raise self._refusal(error)
            if wait == "0s":
                self._on_held(error["card_url"].rpartition("/")[2])
            wait = "10m"

    def _refusal(self, error: Json) -> ApprovalsError:
        if reason := error.get("stop_reason"):
            handoff = self._client.request("GET", f"/v1/runs/{self._run.refresh().id}/handoff")
            return RunStopped(error["message"], reason, self._run.id, handoff)
        kind = AlreadyDone if error["code"] == "already_done" else Denied
        return kind(error["message"], error["code"], comment=error.get("comment"))


def _budget(limits: Json) -> str:
    return f"{limits['max_actions']:,} actions and {dollars(limits['max_cost_usd'])}"
