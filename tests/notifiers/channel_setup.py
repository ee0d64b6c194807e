"""What the channels' tests share: settings for each outside service, and actions that need a card."""

import base64

from sqlmodel import col, select

from approvals.service.auditing.search import EventQuery, search_events
from approvals.service.notifications.channels import channel_health
from approvals.service.notifications.deliveries import card_deliveries
from approvals.service.notifications.outbox import SenderState, next_due_ms
from approvals.service.permissions.callers import Operator
from approvals.store.tables.deliveries import Delivery
from tests.http import Api
from tests.waiting import eventually

OVER_BUDGET = {"effect": "write", "destination": "builds.example.com", "max_cost_usd": "20"}
WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"a secret for the tests' receiver").decode()


def slack_settings(slack, transport="http"):
    answers = {"http": {"SIGNING_SECRET": slack.signing_secret}, "socket": {"APP_TOKEN": slack.app_token}}[transport]
    values = {"BOT_TOKEN": slack.bot_token, "CHANNEL": slack.channel, "API_URL": slack.api_url, **answers}
    return {f"APPROVALS_SLACK_{name}": value for name, value in values.items()}


def message_of(slack, shown):
    """The first message that shows this card or run, once there is one."""
    return slack.wait_until(lambda: messages_of(slack, shown))[0]


def messages_of(slack, shown):
    return [message for message in slack.messages if message.blocks[0].get("block_id") == shown["id"]]


class ChannelSetup:
    """A server, its agent, and its admin through the API."""

    def __init__(self, server):
        self.server = server
        self.agent, self.admin = Api(server.url, server.key), Api(server.url, server.approver.token)

    def file(self, run=None, name="create_build", **fields):
        return self.agent.ask(run or self.agent.open(), name, **OVER_BUDGET | fields)["card"]

    def card(self, card):
        return self.admin.get(f"/v1/cards/{card['id']}")

    def deliveries(self, card, channel=None):
        found = self.server.service.read(card_deliveries, self.server.approver.person, card["id"])
        return [delivery for delivery in found if channel in (None, delivery.channel)]

    def failure(self, card):
        return eventually(lambda: next((found for found in self.deliveries(card) if found.error), None))

    def health(self, channel):
        return next(found for found in self.server.service.read(channel_health, Operator()) if found.name == channel)

    def refusals(self):
        """The details of each refused attempt in the audit log, oldest first."""
        query = EventQuery(run="admin", kind="access.refused", limit=100)
        return [each.event.details for each in self.server.service.read(search_events, Operator(), query).items][::-1]

    def drained(self, channel):
        """Waits until the channel has nothing left that is due."""
        eventually(lambda: self.server.service.read(_is_drained, channel))


def _is_drained(db, channel):
    due_ms = next_due_ms(db, SenderState(channel, "nobody", {}))
    being_sent = db.first(select(Delivery).where(Delivery.channel == channel, col(Delivery.holder).is_not(None)))
    return being_sent is None and (due_ms is None or due_ms > db.now_ms)
