"""A real throw-away server, and a scripted approver, for testing agents."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from approvals.distributions import require_server

require_server("approvals.testing")

import msgspec

from approvals import AsyncClient, Client
from approvals.clock import Clock
from approvals.enforcer.policy.budgets import OWNER
from approvals.errors import Conflict
from approvals.resources import DEFAULT_POLICY
from approvals.server.assembly import Server
from approvals.service.actions.abandoned import settle_abandoned
from approvals.service.cards.answer import deny_card
from approvals.service.cards.escalate import escalate_waiting
from approvals.service.cards.top_up import TopUpInput, top_up
from approvals.service.edits.approve import approve
from approvals.service.edits.draft import ApprovalWithChanges
from approvals.service.grants.grant import grant_run
from approvals.service.inputs import CardQuery, Denial, Grant, parse
from approvals.service.notifications.announce import INBOX_TOPIC
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator, Person
from approvals.service.queries.cards import list_cards
from approvals.service.runs.cancel import cancel_run
from approvals.service.runs.deadline import expire_and_read, expire_overdue
from approvals.service.runs.unheld import announce_lifted_holds
from approvals.service.service import Service

__all__ = ["Approver", "TestServer"]

Json = dict[str, Any]


class TestServer:
    """The real server on loopback and scratch data. It reads nothing from the environment.

    `policy` is TOML text or a path, and by default the shipped one. `settings` are `APPROVALS_` variables. With
    `clock=approvals.clock.frozen_clock()`, time moves only by `advance`. `scheduler=False` stops background work.

    Once entered, it has its `url`, a `key` for every profile, and an `approver`: an admin in every profile's groups.
    """

    __test__ = False

    def __init__(
        self,
        policy: str | Path = DEFAULT_POLICY,
        *,
        settings: Mapping[str, str] | None = None,
        clock: Clock | None = None,
        scheduler: bool = True,
    ) -> None:
        self._policy = policy
        self._settings = settings or {}
        self._scheduler = scheduler
        self.clock = clock or Clock()

    def __enter__(self) -> Self:
        with ExitStack() as parts:
            folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="approvals-")))
            self.policy_path = self._policy if isinstance(self._policy, Path) else folder / "policy.toml"
            if isinstance(self._policy, str):
                self.policy_path.write_text(self._policy, encoding="utf-8")
            own = {"APPROVALS_DATA_DIR": str(folder / "data"), "APPROVALS_POLICY": str(self.policy_path)}
            self.environ = {**own, **self._settings}
            self._running = parts.enter_context(ExitStack())
            self.port = 0
            self.start()
            profiles = self.service.context.policy.profiles
            self.key = self.add_key("test-agent", list(profiles))
            groups = [group for profile in profiles.values() for group in profile.approvers or () if group != OWNER]
            self.approver = self.add_person("approver@example.com", role="admin", groups=groups)
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    @property
    def service(self) -> Service:
        return self._server.service

    def start(self) -> None:
        """Starts it again after `stop`, on the same address and data."""
        server = Server(self.environ, port=self.port, clock=self.clock, scheduler=self._scheduler)
        self._server = self._running.enter_context(server)
        self.url, self.port = server.url, server.port

    def stop(self) -> None:
        """An outage, until `start`."""
        self._running.close()

    def client(self, **options: Any) -> Client:
        return Client(self.url, self.key, **options)

    def async_client(self, **options: Any) -> AsyncClient:
        return AsyncClient(self.url, self.key, **options)

    def add_key(
        self,
        name: str,
        profiles: Sequence[str] = (),
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
    ) -> str:
        """Makes another agent key, and returns its token."""
        return self.service.write(
            keys.create_key,
            Operator(),
            parse(keys.NewKey, {"name": name, "profiles": [*profiles], "tags": dict(tags or {}), "owner": owner}),
        )

    def add_person(
        self, email: str, *, role: str = "approver", groups: Sequence[str] = (), slack_id: str | None = None
    ) -> "Approver":
        """Another person who answers cards, as for a quorum."""
        new = parse(people.NewUser, {"email": email, "role": role, "groups": [*groups], "slack_id": slack_id})
        user = self.service.write(people.add_user, Operator(), new)
        token = self.service.write(people.create_user_token, Operator(), user.email)
        return Approver(self, Person(user.id, "api"), user.email, token)

    def advance(self, seconds: float) -> None:
        """Moves the server's clock on, and expires and escalates whatever that makes due."""
        self.clock.advance(seconds)
        expire_overdue(self.service)
        escalate_waiting(self.service)
        settle_abandoned(self.service)
        announce_lifted_holds(self.service)
        self.service.store.wakeups.wake_everyone()


class Approver:
    """A person who answers cards when the test says so. Cards and runs are the API's JSON documents.

    `token` is theirs for the HTTP API.
    """

    def __init__(self, server: TestServer, person: Person, email: str, token: str) -> None:
        self._server = server
        self.person = person
        self.email = email
        self.token = token

    def cards(self, status: str | None = "pending") -> list[Json]:
        """The cards with this status, or all of them for None."""
        query = parse(CardQuery, {"status": status, "limit": 1000})
        return [_json(card) for card in expire_and_read(self._server.service, list_cards, self.person, query).items]

    def next_card(self, timeout: float = 30) -> Json:
        """The pending card that expires soonest, once there is one."""
        with self._watching() as changed:
            while not (cards := self.cards()):
                if not changed.wait(timeout):
                    raise TimeoutError(f"no card was filed within {timeout} seconds")
                changed.clear()
        return cards[0]

    def approve(self, card: Json | None = None, **answer: Any) -> Json:
        """Approves the card, or else the next one.

        `answer` has the API's fields: `comment`, `add_usd`, `add_tokens`, `remember`, `arguments` or `standing`.
        """
        card_id, approval = (card or self.next_card())["id"], parse(ApprovalWithChanges, answer)
        return _json(approve(self._server.service, self.person, card_id, approval))

    def deny(self, card: Json | None = None, comment: str | None = None) -> Json:
        return self._write(deny_card, (card or self.next_card())["id"], parse(Denial, {"comment": comment}))

    def grant(self, run_id: str, reason: str | None = None, **limits: Any) -> Json:
        """Grants a stopped run's task a fresh run."""
        return self._write(grant_run, run_id, parse(Grant, {"limits": limits, "reason": reason}))

    def top_up(self, budget: str, **top_up_fields: Any) -> Json:
        """The fields are `account`, `add_usd`, `add_payout_usd`, `add_actions` and `reason`."""
        return self._write(top_up, budget, parse(TopUpInput, top_up_fields))

    @contextmanager
    def answering(self, script: Callable[[Json], bool | str | None]) -> Iterator[list[Json]]:
        """Answers each card in the background, and yields the list of the cards that it has seen.

        The script returns True to approve, False or a comment to deny, and None to leave the card. If it raises, the
        run is cancelled and the test gets the error.
        """
        seen: list[Json] = []
        done = threading.Event()
        with self._watching() as changed, ThreadPoolExecutor(1) as background:
            answers = background.submit(self._answer_until, done, changed, script, seen)
            try:
                yield seen
            finally:
                done.set()
                changed.set()
                answers.result()

    def _answer_until(
        self,
        done: threading.Event,
        changed: threading.Event,
        script: Callable[[Json], bool | str | None],
        seen: list[Json],
    ) -> None:
        while not done.is_set():
            seen_ids = {card["id"] for card in seen}
            for card in [card for card in self.cards() if card["id"] not in seen_ids]:
                seen.append(card)
                with suppress(Conflict):
                    self._answer(card, script)
            changed.wait()
            changed.clear()

    def _answer(self, card: Json, script: Callable[[Json], bool | str | None]) -> None:
        try:
            answer = script(card)
        except BaseException:
            # Otherwise the agent would wait out its deadline before the test saw the script's error.
            self._server.service.write(cancel_run, self.person, card["run_id"])
            raise
        if answer is True:
            self.approve(card)
        elif answer is not None:
            self.deny(card, answer or None)

    def _write(self, verb: Callable[..., object], target_id: str, body: object) -> Json:
        return _json(self._server.service.write(verb, self.person, target_id, body))

    @contextmanager
    def _watching(self) -> Iterator[threading.Event]:
        changed, wakeups = threading.Event(), self._server.service.store.wakeups
        wakeups.subscribe(INBOX_TOPIC, changed.set)
        try:
            yield changed
        finally:
            wakeups.unsubscribe(INBOX_TOPIC, changed.set)


def _json(view: object) -> Json:
    document: Json = msgspec.json.decode(msgspec.json.encode(view))
    return document
