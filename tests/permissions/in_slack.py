"""One Slack action, tried by a member."""

from functools import partial

from tests.notifiers.channel_setup import message_of
from tests.waiting import eventually

_TYPED = {
    "grant": {"reason": "Go on"},
    "top_up": {"reason": "Go on", "add_usd": "1"},
    "edit": {"value-0": "Changed"},
    "standing": {"for": "run"},
}


class SlackAction:
    def __init__(self, setup, action):
        self._world, self._slack = setup, setup.slack
        self._how, self._name = action.split()

    def ready(self, caller, targets):
        member = self._world.members[caller]
        if self._how == "command":
            return partial(self._attempt, partial(self._command, member))
        target_id = targets.stopped_run if self._name in ("grant", "decline") else targets.card
        if self._name == "top_up":
            target_id = targets.shared_card + f" {targets.account}" * (self._how == "submit")
        if self._how == "submit":
            return partial(self._attempt, partial(self._submit, member, target_id))
        return partial(self._attempt, partial(self._press, member, message_of(self._slack, {"id": target_id})))

    def _attempt(self, act, has_changed):
        """`act` returns a test of whether they have been shown what they asked for. A refusal must be on record."""
        count_refusals = partial(self._world.count_events, refusals=True)
        before, was_shown = count_refusals(), act()
        eventually(lambda: has_changed() or was_shown() or count_refusals() > before)
        return has_changed() or was_shown()

    def _press(self, member, message):
        before = member.view
        member.click(message, self._name)
        return lambda: member.view is not before

    def _submit(self, member, target_id):
        """As from a form that they opened while they still could."""
        typed = _TYPED.get(self._name, {})
        values = {name: {name: {"type": "plain_text_input", "value": value}} for name, value in typed.items()}
        view = {"id": "V1", "callback_id": self._name, "private_metadata": target_id, "state": {"values": values}}
        user = {"id": member.id, "team_id": member.record["team_id"]}
        self._slack.deliver({"type": "view_submission", "user": user, "view": view})
        return lambda: False

    def _command(self, member):
        before = len(member.ephemerals)
        if member.record["team_id"] == self._slack.team_id:
            member.command(self._name)
            return lambda: any("waiting for you" in told.plain_text.lower() for told in member.ephemerals[before:])
        # Slack itself keeps a command from outsiders, but our side does not count on that.
        sender = {"user_id": member.id, "team_id": member.record["team_id"], "response_url": self._slack.url}
        ack = self._slack.deliver({"command": self._name, **sender})
        return lambda: "waiting for you" in str(ack.body).lower()
