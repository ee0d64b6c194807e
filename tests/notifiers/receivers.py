"""A webhook receiver that checks with the standardwebhooks library, one for Apprise, and a real SMTP server."""

import email
import email.policy

from aiohttp import web
from aiosmtpd.smtp import SMTP
from standardwebhooks import Webhook

from tests.fakes.loopback import LoopbackServer
from tests.notifiers.channel_setup import WEBHOOK_SECRET

APPRISE_TOKEN = "sesame0open"


class Receiver(LoopbackServer):
    """A signature that does not verify fails the test. `answers` are given first, and then 204."""

    def __init__(self):
        self.events, self.requests, self.answers, self.strays = [], [], [], []

    @property
    def settings(self):
        return {"APPROVALS_WEBHOOK_URL": f"{self.url}/hook/", "APPROVALS_WEBHOOK_SECRET": WEBHOOK_SECRET}

    @property
    def attempts(self):
        return [headers["webhook-id"] for _, headers in self.requests]

    def types(self):
        return [event["type"] for event in self.events]

    def routes(self):
        return [web.post("/hook/", self._receive), web.route("*", "/{elsewhere:.*}", self._stray)]

    async def _receive(self, request):
        body, headers = await request.read(), dict(request.headers)
        event = Webhook(WEBHOOK_SECRET).verify(body, headers)
        self.requests.append((body, headers))
        if self.answers:
            status, headers = self.answers.pop(0)
            return web.Response(status=status, headers=headers)
        self.events.append(event)
        return web.Response(status=204)

    async def _stray(self, request):
        self.strays.append(request.path)
        return web.Response()


class PushReceiver(LoopbackServer):
    """Stands for any service that takes JSON from Apprise. It keeps what it has answered with 200."""

    def __init__(self):
        self.bodies, self.status = [], 200

    @property
    def apprise_url(self):
        return f"json://127.0.0.1:{self.port}/{APPRISE_TOKEN}"

    @property
    def settings(self):
        return {"APPROVALS_APPRISE_URLS": self.apprise_url}

    def routes(self):
        return [web.post("/{path:.*}", self._receive)]

    async def _receive(self, request):
        if self.status == 200:
            self.bodies.append(await request.json())
        return web.json_response({}, status=self.status)


class Mailbox(LoopbackServer):
    """`refusals` gives the reply to a recipient. `options` go to aiosmtpd; `ssl` makes TLS implicit."""

    def __init__(self, ssl=None, **options):
        self.mail, self.refusals = [], {}
        self._ssl, self._options = ssl, options

    @property
    def settings(self):
        values = {"HOST": "127.0.0.1", "PORT": str(self.smtp_port), "SENDER": "Approvals <approvals@example.com>"}
        return {f"APPROVALS_SMTP_{name}": value for name, value in values.items()}

    def about(self, card):
        """Its first email. Those of different cards arrive in any order."""
        return next(message for message in self.mail if card["id"] in message.get_body(["plain"]).get_content())

    def recipients(self):
        return [message["To"] for message in self.mail]

    def routes(self):
        return []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert envelope.rcpt_tos == [message["To"]]
        self.mail.append(message)
        self.changed()
        return "250 OK"

    async def _listen(self):
        await super()._listen()
        self._smtp = await self._loop.create_server(
            lambda: SMTP(self, hostname="localhost", **self._options), "127.0.0.1", 0, ssl=self._ssl
        )
        self.smtp_port = self._smtp.sockets[0].getsockname()[1]

    async def _close(self):
        self._smtp.close()
        await super()._close()
