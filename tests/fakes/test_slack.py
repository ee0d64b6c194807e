import json
import threading
import time
from urllib.parse import parse_qsl

import pytest
from aiohttp import web
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient

from tests.fakes.loopback import LoopbackServer
from tests.fakes.slack import FakeSlack, Limit, NotAcknowledged, check_blocks, check_view, live_parts


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **options):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **options}}


def rich(element):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": [element]}]}


CONFIRM = {name: plain(name) for name in ("title", "text", "confirm", "deny")}
BUTTON = {"type": "button", "text": plain("Deny"), "action_id": "deny", "confirm": CONFIRM}
CARD = [section("A &lt;card&gt;"), {"type": "actions", "elements": [BUTTON]}]
FIELD = {"type": "plain_text_input", "action_id": "text"}
FORM = [{"type": "input", "block_id": "why", "label": plain("Why"), "element": FIELD}]
MODAL = {"type": "modal", "title": plain("Deny"), "submit": plain("Send"), "blocks": FORM}


class Clock:
    def __init__(self):
        self.now = int(time.time())

    def __call__(self):
        return self.now


class HttpApp(LoopbackServer):
    def __init__(self, handle):
        self.handle = handle

    def routes(self):
        return [web.post("/", self.serve)]

    async def serve(self, request):
        body = await request.text()
        if not SignatureVerifier(FakeSlack.signing_secret).is_valid_request(body, dict(request.headers)):
            raise web.HTTPUnauthorized
        form = dict(parse_qsl(body))
        return web.json_response(self.handle(json.loads(form["payload"]) if "payload" in form else form))


def client_of(slack, token=FakeSlack.bot_token):
    return WebClient(token, base_url=slack.api_url, retry_handlers=[])


def error_of(method, **arguments):
    with pytest.raises(SlackApiError) as caught:
        method(**arguments)
    return caught.value.response["error"]


def denying_app(client):
    def handle(payload):
        if "command" in payload:
            return {"text": f"You typed {payload['text']}"}
        if payload["type"] == "block_actions":
            client.views_open(trigger_id=payload["trigger_id"], view=MODAL)
        elif payload["view"]["state"]["values"]["why"]["text"]["value"] == "?":
            return {"response_action": "errors", "errors": {"why": "Say more."}}
        return {}

    return handle


def walk_through(slack, client):
    ann = slack.add_user("ann@example.com")
    client.chat_postMessage(channel="#approvals", text="Card", blocks=CARD)
    [card] = slack.messages
    assert card.plain_text == "A <card>\nDeny"
    assert ann.click(card, "Deny").confirm == CONFIRM
    assert ann.submit().errors == {"why": "A value is required."}
    assert ann.submit({"Why": "?"}).errors == {"why": "Say more."}
    assert not ann.submit({"why": "Too costly"}).errors
    assert ann.view is None
    client.chat_update(channel=card.channel, ts=card.ts, text="Denied")
    assert (card.plain_text, card.buttons) == ("Denied", {})
    ann.command("/approvals mine")
    assert [message.text for message in ann.ephemerals] == ["You typed mine"]


def test_a_person_works_an_app_over_signed_http():
    with FakeSlack() as slack, HttpApp(denying_app(client_of(slack))) as app:
        slack.request_url = app.url
        walk_through(slack, client_of(slack))
        slack.signing_secret = "another"
        with pytest.raises(NotAcknowledged, match="401"):
            slack.add_user("bo@example.com").command("/approvals")


def test_a_person_works_an_app_over_socket_mode_after_a_reconnection():
    with FakeSlack() as slack:
        client = client_of(slack)
        handle = denying_app(client)
        socket = SocketModeClient(slack.app_token, web_client=client)
        socket.socket_mode_request_listeners.append(
            lambda _, request: socket.send_message(
                json.dumps({"envelope_id": request.envelope_id, "payload": handle(request.payload)})
            )
        )
        try:
            socket.connect()
            slack.wait_until(lambda: slack.connections)
            slack.disconnect()
            slack.wait_until(lambda: slack.connections and socket.is_connected())
            walk_through(slack, client)
            socket.socket_mode_request_listeners.clear()
            slack.ack_timeout_s = 0.05
            with pytest.raises(NotAcknowledged):
                slack.add_user("bo@example.com").command("/approvals")
        finally:
            socket.auto_reconnect_enabled = False
            slack.disconnect(None)  # Otherwise close() waits out the client's read timeout.
            socket.close()


def test_triggers_and_response_urls_run_out():
    clock = Clock()
    with HttpApp(lambda payload: {}) as app, FakeSlack(clock=clock) as slack:
        client, ann = client_of(slack), slack.add_user("ann@example.com")
        client.chat_postMessage(channel=slack.channel, text="Card", blocks=CARD)
        [card] = slack.messages
        slack.request_url = app.url
        first, second = (ann.click(card, "deny").payload for _ in range(2))
        client.views_open(trigger_id=first["trigger_id"], view=MODAL)
        assert error_of(client.views_open, trigger_id=first["trigger_id"], view=MODAL) == "exchanged_trigger_id"
        clock.now += 4
        assert error_of(client.views_open, trigger_id=second["trigger_id"], view=MODAL) == "expired_trigger_id"
        reply = WebhookClient(first["response_url"])
        assert [reply.send(text="Psst", replace_original=False).status_code for _ in range(6)] == [200] * 5 + [404]
        assert (len(ann.ephemerals), card.text) == (5, "Card")
        WebhookClient(second["response_url"]).send_dict({"text": "Overwritten"})
        assert card.text == "Overwritten"


def test_tokens_scopes_and_membership_are_enforced():
    with FakeSlack(scopes=["chat:write", "users:read"]) as slack:
        client, guest = client_of(slack), slack.add_user("gus@example.com", guest=True)
        assert client.auth_test().headers["x-oauth-scopes"] == "chat:write,users:read"
        assert error_of(client_of(slack, "xoxb-other").auth_test) == "invalid_auth"
        assert error_of(client_of(slack, slack.app_token).auth_test) == "not_allowed_token_type"
        assert error_of(client.users_lookupByEmail, email=guest.email) == "missing_scope"
        user = client.users_info(user=guest.id)["user"]
        assert user["is_restricted"] and "email" not in user["profile"]
        other = slack.add_channel("other", joined=False)
        assert error_of(client.chat_postMessage, channel=other.id, text="Hi") == "not_in_channel"
        assert error_of(client.chat_postMessage, channel=slack.channel, text="Hi", blocks=CARD * 26) == "invalid_blocks"
        ts = client.chat_postMessage(channel=slack.channel, text="Hi")["ts"]
        assert error_of(client.chat_update, channel="#approvals", ts=ts, text="Hi") == "channel_not_found"
        assert error_of(client.chat_update, channel=slack.channel, ts=ts, text="x" * 4001) == "msg_too_long"


def test_each_channel_has_its_own_rate_limit():
    clock = Clock()
    with FakeSlack(clock=clock, rate_limits={"chat.postMessage": Limit(1, 8)}) as slack:
        post = client_of(slack).chat_postMessage
        post(channel=slack.channel, text="One")
        with pytest.raises(SlackApiError) as caught:
            post(channel=slack.channel, text="Refused")
        assert (caught.value.response.status_code, caught.value.response.headers["Retry-After"]) == (429, "8")
        post(channel=slack.add_channel("other").id, text="Two")
        clock.now += 8
        post(channel=slack.channel, text="Three")
        assert [message.text for message in slack.messages] == ["One", "Two", "Three"]


def test_faults_differ_in_whether_the_message_arrives():
    with FakeSlack() as slack:

        def post(text):
            client_of(slack).chat_postMessage(channel=slack.channel, text=text)

        slack.fail("chat.postMessage", "fatal_error", status=500)
        assert error_of(post, text="Failed") == "fatal_error"
        slack.lose_reply("chat.postMessage")
        with pytest.raises(OSError):
            post("Reply lost")
        slack.down()
        with pytest.raises(OSError):
            post("Down")
        slack.recover()
        slack.slow()
        (held := threading.Thread(target=post, args=["Held"])).start()
        slack.wait_until(lambda: len(slack.calls()) == 4)
        assert [message.text for message in slack.messages] == ["Reply lost"]
        slack.recover()
        held.join()
        assert slack.messages[-1].text == "Held"


@pytest.mark.parametrize(
    ("blocks", "problem"),
    [
        ([section("")], "1 to 3000 characters"),
        ([section("\N{GRINNING FACE}" * 1501)], "1 to 3000 characters"),
        ([section("x" * 3000)] * 4, "too long in total"),
        ([section("x", emoji=True)], "not a known property"),
        ([{"type": "banner"}], "type: must be one of"),
        ([{"type": "actions", "elements": [BUTTON, BUTTON]}], "used twice"),
    ],
)
def test_blocks_past_a_limit_are_refused(blocks, problem):
    [found] = check_blocks(blocks)
    assert problem in found


def test_a_modal_with_inputs_needs_a_submit_button():
    assert check_view({key: MODAL[key] for key in MODAL.keys() - {"submit"}}) == ["view: inputs need a submit button"]


@pytest.mark.parametrize(
    ("message", "targets"),
    [
        ({"blocks": [section("@here example.com")]}, ["example.com", "@here"]),
        ({"blocks": [section("@here example.com &lt;!here&gt; <!date^1^{time}|noon>", verbatim=True)]}, []),
        ({"blocks": [section("<@U1> <https://example.com|x>", verbatim=True)]}, ["@U1", "https://example.com"]),
        ({"blocks": [rich({"type": "text", "text": "<!here>"}), rich({"type": "user", "user_id": "U1"})]}, ["@U1"]),
        ({"text": "@here https://example.com"}, ["https://example.com"]),
        ({"text": "<!channel> https://example.com", "parse": "none"}, ["!channel"]),
    ],
)
def test_mentions_and_links_are_found_where_slack_would_make_them(message, targets):
    assert [part.target for part in live_parts(message)] == targets


def test_replies_join_their_thread_and_private_messages_reach_only_members():
    with FakeSlack() as slack:
        client, where = client_of(slack), {"channel": slack.channel, "text": "Hi"}
        ann, absent = slack.add_user("ann@example.com"), slack.add_user("bo@example.com", channels=[])
        ts = client.chat_postMessage(**where)["ts"]
        client.chat_postMessage(**where, thread_ts=ts, reply_broadcast=True)
        assert [(m.thread_ts, m.reply_broadcast) for m in slack.messages] == [(None, False), (ts, True)]
        client.chat_postEphemeral(**where, user=client.users_lookupByEmail(email=ann.email)["user"]["id"])
        assert error_of(client.chat_postEphemeral, **where, user=absent.id) == "user_not_in_channel"
        assert slack.ephemerals == ann.ephemerals != []
