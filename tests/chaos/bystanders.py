"""The pages and a notification channel, in use while the load runs."""

import re
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from aiohttp import web

from approvals.clock import Clock
from approvals.errors import SetupError, Unavailable
from approvals.service.people_and_keys.links import sign_in_link
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.chaos.cluster import PATIENCE_S
from tests.chaos.journal import Visit
from tests.fakes.loopback import LoopbackServer
from tests.notifiers.channel_setup import WEBHOOK_SECRET

VISITOR = "dan@example.com"
_PAGES = ("/runs", "/decisions", "/budgets")
_PAUSE_S = 0.3


class Receiver(LoopbackServer):
    """Of webhooks. It lists each event's type and card in `journal.notified`."""

    def __init__(self, journal):
        self._notified = journal.notified

    def settings(self):
        events = "card.filed, card.approved, card.denied"
        named = {"URL": self.url, "SECRET": WEBHOOK_SECRET, "EVENTS": events}
        return {f"APPROVALS_WEBHOOK_{name}": value for name, value in named.items()}

    def routes(self):
        return [web.post("/", self._receive)]

    async def _receive(self, request):
        event = await request.json()
        self._notified.append((event["type"], event["data"]["card"]["id"]))
        return web.Response()


class Visitor:
    """A person with a browser, who reads the pages of either server and now and then denies a card."""

    def __init__(self, environ, journal, nodes, wall_clock, dice):
        self._environ, self._visits, self._nodes, self._dice = environ, journal.visits, nodes, dice
        self._wall_ns = lambda: time.time_ns() + wall_clock.offset_ms.value * 10**6
        self._http = requests.Session()
        self._http.trust_env = False
        self._leaving = threading.Event()

    def browse(self):
        with self._http:
            while not self._leaving.wait(_PAUSE_S):
                with suppress(_Interrupted, requests.RequestException, SetupError, Unavailable):
                    self._look_around()

    def leave(self):
        self._leaving.set()

    def _look_around(self):
        inbox = self._visit("/")
        if inbox.is_redirect:
            self._sign_in()
        elif cards := re.findall(r'href="(/cards/[^"/?#]+)', inbox.text):
            page = self._visit(card := self._dice.choice(cards))
            if self._dice.random() < 0.3:
                self._visit(f"{card}/deny", csrf_token=_csrf_token(page))
        self._visit(self._dice.choice(_PAGES))

    def _sign_in(self):
        """Steps of the clock end a sign-in, so this comes round again."""
        with Service(self._environ, Clock(self._wall_ns)) as service:
            path = urlsplit(service.write(sign_in_link, Operator(), VISITOR)).path
        self._visit(path, csrf_token=_csrf_token(self._visit(path)))

    def _visit(self, path, **form):
        if not (life := self._dice.choice(self._nodes).life):
            raise _Interrupted
        sent, url = time.monotonic(), f"http://127.0.0.1:{life[1]}{path}"
        try:
            page = self._http.request(
                "POST" if form else "GET", url, data=form, allow_redirects=False, timeout=PATIENCE_S
            )
        except requests.Timeout:
            self._visits.append(Visit(path, sent, time.monotonic(), 0, ""))
            raise
        self._visits.append(Visit(path, sent, time.monotonic(), page.status_code, page.headers.get("location", "")))
        return page


class _Interrupted(Exception):
    """The server is down, or its page has no form."""


def _csrf_token(page):
    if not (found := re.search(r'name="csrf_token" value="([^"]+)"', page.text)):
        raise _Interrupted
    return found[1]
