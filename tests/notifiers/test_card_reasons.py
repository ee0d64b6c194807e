"""A card's plain words, the marked part of its command and its diff, wherever a card is shown."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.service.views.file_edits import split_file_edit
from tests.cli.runner import Shell
from tests.http import Api
from tests.notifiers.channel_setup import ChannelSetup, message_of, slack_settings
from tests.policies import policy
from tests.web.visitor import signed_in

RULES = policy(tools=[{"match": "job", "where": {"command": "*wipe <all>*"}, "ask": True, "why": "Wipes the cache"}])
EDIT = {
    "file_path": "/etc/app",
    "old_string": "keep\nretries = 3",
    "new_string": "keep\n<b>30\r\u202e",
    "replace_all": True,
}


def page_of(server, name, arguments, **fields):
    agent = Api(server.url, server.key)
    card = agent.ask(agent.open(), name, effect="write", arguments=arguments, **fields)["card"]
    return signed_in(server).get(f"/cards/{card['id']}").text


def test_the_page_marks_the_part_of_a_command_that_asks_and_keeps_the_rest(serve):
    server = serve(RULES)
    page = page_of(server, "job", {"command": "ls && wipe <all> <i>now"})

    assert "Wipes the cache wipe <all>" in signed_in(server).text("/")
    assert "Wipes the cache" in page
    assert "ls &amp;&amp; <mark>wipe &lt;all&gt;</mark> &lt;i&gt;now" in page


def test_the_page_shows_an_edit_as_a_diff_beside_its_other_arguments(server):
    page = page_of(server, "Edit", EDIT | {"extra": "unforeseen"}, destination="/etc/app")
    lines = re.findall(r"<(div|del|ins)><span>.</span><span>(.*)</span>", page)

    assert lines == [("div", "keep"), ("del", "retries = 3"), ("ins", "&lt;b&gt;30\\r\\u202e")]
    assert "everywhere that it fits" in page
    assert "unforeseen" in page


def test_slack_email_and_the_terminal_show_the_same_words_mark_and_diff(serve, slack, mailbox):
    setup = ChannelSetup(serve(RULES, settings=slack_settings(slack) | mailbox.settings))
    job = setup.file(name="job", arguments={"command": "ls && wipe <all>"}, max_cost_usd=1)
    edit = setup.file(name="Edit", arguments=EDIT, destination="https://a.test/x", max_cost_usd=1)
    setup.drained("email")
    terminal = Shell.beside(setup.server)
    diff = r"keep\s+- retries = 3\s+\+ <b>30\\r\\u202e"

    assert len(mailbox.mail) == 2
    for card, expected in ((job, r"Wipes the cache( →)? wipe <all>"), (edit, diff)):
        bodies = [mailbox.about(card).get_body([kind]).get_content() for kind in ("plain", "html")]
        for shown in (message_of(slack, card).plain_text, terminal.out("cards show", card["id"]), *bodies):
            assert re.search(expected, html.unescape(shown))
        assert "https://a.test" not in "".join(bodies)
    assert mailbox.about(job)["Subject"] == "Approval needed: job (Wipes the cache)"


def test_a_command_and_an_edited_path_are_shown_once_everywhere(serve, slack, mailbox):
    setup = ChannelSetup(serve(settings=slack_settings(slack) | mailbox.settings))
    command, path = (
        """psql -h db.prod.example.com -U app -c "UPDATE users SET plan = 'free'\"""",
        "/a/.github/workflows/ci.yml",
    )
    shell = setup.file(name="Bash", arguments={"command": command, "timeout": 4321}, max_cost_usd=1)
    edit = setup.file(name="Edit", arguments=EDIT | {"file_path": path}, destination=path, max_cost_usd=1)
    setup.drained("email")
    terminal, admin = Shell.beside(setup.server), signed_in(setup.server)

    assert len(shell["reasons"]) > 1
    assert len(mailbox.mail) == 2
    for card, once in ((shell, [command, "4321"]), (edit, [path, "replace_all"])):
        shown = [html.unescape(mailbox.about(card).get_body([kind]).get_content()) for kind in ("plain", "html")]
        shown += [message_of(slack, card).plain_text, terminal.out("cards show", card["id"]), admin.text(card["url"])]
        for text in once:
            named_by_reasons = sum(text in why["text"] for why in card["why"])
            assert [each.count(text) - named_by_reasons for each in shown] == [1] * 5, text


def test_a_path_that_is_not_the_destination_stays_among_the_arguments(server):
    assert "/etc/app" in page_of(server, "Edit", EDIT, destination="/etc/other")


@pytest.mark.both_databases
def test_the_page_and_slack_say_how_like_cards_were_answered(serve, slack):
    other = '[profiles.other]\nmax_actions = 9\nmax_time = "1h"\nmax_cost_usd = "1"'
    server = serve(policy(other), settings=slack_settings(slack))
    agent, approver = Api(server.url, server.add_key("both", ["default", "other"])), server.approver

    def file(name="build", profile="default", **fields):
        return agent.ask(agent.open(profile=profile), name, max_cost_usd="500", **fields)["card"]

    approver.deny(file())
    server.clock.advance(31 * 24 * 3600)
    admin, first = signed_in(server), file()
    assert "Cards like this" not in admin.text(first["url"])
    for card in (first, file(), file("test"), file(profile="other"), file(effect="write", environment="prod")):
        approver.approve(card)
    approver.deny(file())
    agent.post(f"/v1/actions/{file()['action_id']}/withdraw")

    card, line = file(), "Cards like this lately: 2 approved, 1 denied."
    assert line in admin.text(card["url"])
    assert line in message_of(slack, card).plain_text


@settings(max_examples=200, derandomize=True)
@given(*[st.text("ab \n\r", max_size=20)] * 2, st.sampled_from([1, 300]))
def test_a_diff_holds_every_character_of_both_texts(old, new, times):
    _, [hunk] = split_file_edit("Edit", {"old_string": old * times, "new_string": new * times})
    before, after = ("\n".join(line for sign, line in hunk.lines if sign != other) for other in "+-")

    assert (before, after) == (old * times, new * times)


def test_masked_lines_never_pass_for_unchanged_ones():
    change = {"old_string": "key=[masked]", "new_string": "key=[masked]"}
    rest, hunks = split_file_edit("MultiEdit", {"file_path": "/a", "edits": [change, change | {"replace_all": True}]})

    assert (rest, hunks[0].lines) == ({"file_path": "/a"}, [("-", "key=[masked]"), ("+", "key=[masked]")])
    assert [hunk.heading for hunk in hunks] == ["Change 1 of 2", "Change 2 of 2, everywhere that it fits"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("MultiEdit", {"edits": [{"old_string": "a", "new_string": "b", "mode": 777}]}),
        ("Edit", {"old_string": "a", "new_string": ["b"]}),
        ("post", {"content": "a"}),
    ],
)
def test_arguments_of_another_shape_are_shown_as_they_are(tool, arguments):
    assert split_file_edit(tool, arguments) == (arguments, [])
