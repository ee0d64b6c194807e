"""Every route and every Slack action, tried as every kind of caller. A new one fails here until it has a row."""

from collections import Counter

import pytest
from approvals.notifiers.slack.answers import ATTEMPTS
from approvals.notifiers.slack.manifest import slack_manifest

from tests.permissions.in_slack import SlackAction
from tests.permissions.over_http import Route
from tests.permissions.permission_setup import CALLERS, MEMBERS, PermissionSetup
from tests.permissions.served_routes import routes_of, shape

OWN_AGENTS = {"agent key", "run token"}
KEYS = {"agent key", "another key"}
AGENTS = {*KEYS, "run token", "another run's token"}
ADMINS = {"admin", "admin outside the group"}
FOR_THE_BUDGET = {"approver", "admin"}
DECIDERS = {*FOR_THE_BUDGET, "key's owner"}
STOPPERS = DECIDERS | ADMINS
READERS = {"viewer", "approver among the viewers", *STOPPERS}
# Nothing that an outsider is sent, by any route, may tell of the profile's runs.
PEOPLE = {*READERS, "approver outside the group"}
BUDGET_READERS = READERS - {"key's owner"}
ANYONE = set(CALLERS)
NO_ONE = set()

CHAT = {"model": "test-model", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1000}

# Who gets through, and then what is sent, if anything. A `{name}` is something that the setup makes for the attempt.
ROUTES = {
    "GET /healthz": (ANYONE,),
    "GET /readyz": (ANYONE,),
    "GET /openapi.json": (ANYONE,),
    "GET /metrics": ({"metrics token"},),
    "POST /slack/events": (NO_ONE,),
    "GET /v1/key": (AGENTS,),
    "POST /v1/runs": (KEYS,),
    "GET /v1/runs": (AGENTS | PEOPLE,),
    "GET /v1/runs/{run}": (OWN_AGENTS | READERS,),
    "GET /v1/runs/{run}/actions": (OWN_AGENTS | READERS,),
    "GET /v1/runs/{stopped_run}/handoff": (OWN_AGENTS | READERS,),
    "GET /v1/runs/{stopped_run}/handoff/work": (OWN_AGENTS | READERS,),
    "POST /v1/runs/{run}/actions": (OWN_AGENTS, {"name": "look_up", "effect": "read"}),
    "POST /v1/runs/{run}/ssh": (OWN_AGENTS, {"connection": "web1", "command": "true"}),
    "POST /v1/actions/{allowed_action}/settle": (OWN_AGENTS | STOPPERS, {"outcome": "succeeded"}),
    "POST /v1/actions/{pending_action}/withdraw": (OWN_AGENTS,),
    "POST /v1/runs/{run}/finish": (OWN_AGENTS,),
    "POST /v1/runs/{run}/cancel": (STOPPERS,),
    "POST /v1/runs/{run}/revoke-token": (STOPPERS,),
    "POST /v1/runs/{stopped_run}/grant": (DECIDERS,),
    "POST /v1/runs/{stopped_run}/decline": (STOPPERS,),
    "GET /v1/cards": (PEOPLE,),
    "GET /v1/cards/{card}": (READERS,),
    "POST /v1/cards/{card}/approve": (DECIDERS,),
    "POST /v1/cards/{card}/deny": (DECIDERS,),
    "GET /v1/standing": (PEOPLE,),
    "POST /v1/standing/{standing}/revoke": (STOPPERS,),
    "GET /v1/budgets": (PEOPLE,),
    "GET /v1/budgets/{used_budget}/account": (BUDGET_READERS,),
    "POST /v1/budgets/{budget}/top-up": (FOR_THE_BUDGET, {"add_usd": 1, "reason": "More work"}),
    "GET /v1/report": (PEOPLE,),
    "GET /v1/policy/suggestion": (ADMINS,),
    "POST /v1/policy/replays": (ADMINS, {"policy": "{policy}", "until": "2001-01-01"}),
    "GET /v1/policy/replays/{replay}": (ADMINS,),
    "POST /gateway/openai/v1/chat/completions": (AGENTS, CHAT),
    "POST /gateway/openai/v1/responses": (AGENTS, {"model": "test-model", "input": "Hi", "max_output_tokens": 1000}),
    "POST /gateway/openai/v1/responses/input_tokens": (AGENTS, {"model": "test-model", "input": "Hi"}),
    "POST /gateway/openai/v1/responses/compact": (AGENTS, {"model": "test-model", "input": "Hi"}),
    "POST /gateway/openai/v1/embeddings": (AGENTS, {"model": "test-model", "input": "Hi " * 2000}),
    "GET /gateway/openai/v1/models": (AGENTS,),
    "GET /gateway/openai/v1/models/{model}": (AGENTS,),
    "GET /gateway/anthropic/v1/models/{model}": (AGENTS,),
    "POST /gateway/anthropic/v1/messages": (AGENTS, CHAT),
    "POST /gateway/anthropic/v1/messages/count_tokens": (AGENTS, {"model": "test-model", "messages": CHAT["messages"]}),
    "GET /gateway/anthropic/v1/models": (AGENTS,),
    "ANY /connections/{connection_path}": (AGENTS,),
    "ANY /mcp": (AGENTS, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    "GET /static/{asset}": (ANYONE,),
    "GET /sign-in": (ANYONE,),
    # What counts at these four is the password, the link or the provider's word, and these callers have none.
    "POST /sign-in": (NO_ONE, {"email": "{name}@example.com", "password": "a wrong password"}),
    "GET /{link_purpose}/{spent_link}": (NO_ONE,),
    "POST /{link_purpose}/{spent_link}": (NO_ONE,),
    "GET /sso/callback": (NO_ONE,),
    "GET /sso": (ANYONE,),
    "POST /sign-out": (PEOPLE,),
    "GET /account": (PEOPLE,),
    "POST /account/password": (PEOPLE, {"password": "short"}),
    "POST /account/away": (PEOPLE, {"back": "1"}),
    "POST /account/tokens": (PEOPLE, {"name": "{name}"}),
    # It finds only the caller's own tokens.
    "POST /account/tokens/{name}/revoke": (PEOPLE,),
    "POST /account/sign-out-everywhere": (PEOPLE,),
    "GET /account/slack/{slack_link}": ({"approver"},),
    "POST /account/slack/{slack_link}": ({"approver"},),
    "GET /live": (PEOPLE,),
    "GET /": (PEOPLE,),
    "POST /cards/deny": (DECIDERS, {"card": "{card}"}),
    "GET /cards/{card}": (READERS,),
    "POST /cards/{card}/approve": (DECIDERS,),
    "POST /cards/{card}/edit": (DECIDERS, {"value-0": "Changed"}),
    "POST /cards/{card}/standing": (DECIDERS, {"for": "run"}),
    "POST /cards/{card}/deny": (DECIDERS,),
    "POST /cards/{shared_card}/top-up": (FOR_THE_BUDGET, {"account": "{account}", "add_usd": 1, "reason": "More work"}),
    "POST /cards/{card}/retry": (STOPPERS,),
    "GET /runs": (PEOPLE,),
    "GET /runs/export.csv": (PEOPLE,),
    "GET /runs/{run}": (READERS,),
    "GET /runs/{stopped_run}/work": (READERS,),
    "POST /runs/{run}/cancel": (STOPPERS,),
    "POST /runs/{stopped_run}/grant": (DECIDERS,),
    "POST /runs/{stopped_run}/decline": (STOPPERS,),
    "GET /runs/actions/{allowed_action}": (READERS,),
    "POST /runs/actions/{allowed_action}": (STOPPERS, {"outcome": "succeeded"}),
    "GET /decisions": (PEOPLE,),
    "GET /budgets": (PEOPLE,),
    "GET /budgets/{account}": (BUDGET_READERS,),
    "POST /budgets/{account}": (FOR_THE_BUDGET, {"add_usd": 1, "reason": "More work"}),
    "GET /insights": (PEOPLE,),
    "GET /insights/export.csv": (PEOPLE,),
    "GET /remembered": (PEOPLE,),
    "POST /remembered/{remembered}/revoke": (STOPPERS - {"key's owner"},),
    "GET /audit": (ADMINS,),
    "GET /audit/export": (ADMINS,),
    "GET /admin": (ADMINS,),
    "GET /admin/people": (ADMINS,),
    "GET /admin/people/new": (ADMINS,),
    "POST /admin/people/new": (ADMINS, {"email": "{name}@example.com", "role": "admin"}),
    "GET /admin/people/{user}": (ADMINS,),
    "POST /admin/people/{user}": (ADMINS, {"role": "admin"}),
    "POST /admin/people/{user}/away": (ADMINS,),
    "POST /admin/people/{user}/link": (ADMINS,),
    "POST /admin/people/{user}/revoke-tokens": (ADMINS,),
    "POST /admin/people/{user}/remove": (ADMINS,),
    "GET /admin/groups": (ADMINS,),
    "GET /admin/keys": (ADMINS,),
    "GET /admin/keys/new": (ADMINS,),
    "POST /admin/keys/new": (ADMINS, {"name": "{name}", "profiles": "default"}),
    "GET /admin/keys/{key}": (ADMINS,),
    "POST /admin/keys/{key}/rotate": (ADMINS,),
    "POST /admin/keys/{key}/halt": (ADMINS,),
    "POST /admin/keys/{key}/resume": (ADMINS,),
    "POST /admin/keys/{key}/revoke": (ADMINS,),
    "GET /admin/connections": (ADMINS,),
    "GET /admin/connections/-/new": (ADMINS,),
    "POST /admin/connections/-/new": (ADMINS, {"name": "{name}", "url": "{upstream_url}", "secret": "{name}"}),
    "GET /admin/connections/{connection}": (ADMINS,),
    "GET /admin/connections/{connection}/change": (ADMINS,),
    "POST /admin/connections/{connection}/change": (ADMINS, {"url": "{upstream_url}", "secret": "{name}"}),
    "POST /admin/connections/{connection}/check": (ADMINS,),
    "POST /admin/connections/{connection}/remove": (ADMINS,),
    "GET /admin/policy": (ADMINS,),
    "GET /admin/policy/versions": (ADMINS,),
    "GET /admin/policy/suggestions": (ADMINS,),
    "POST /admin/policy/suggestions": (ADMINS,),
    "GET /admin/policy/replays": (ADMINS,),
    "POST /admin/policy/replays": (ADMINS, {"policy": "{policy}", "until": "2001-01-01"}),
    "GET /admin/policy/replays/{replay}": (ADMINS,),
    "GET /admin/channels": (ADMINS,),
    "POST /admin/channels/{channel}/retry": (ADMINS,),
}

SLACK = {
    "press approve": DECIDERS,
    "press remember": DECIDERS,
    "press add_budget": DECIDERS,
    "press edit": DECIDERS,
    "press standing": DECIDERS,
    "press top_up": FOR_THE_BUDGET,
    "press deny": DECIDERS,
    "press grant": DECIDERS,
    "press decline": STOPPERS,
    "submit approve": DECIDERS,
    "submit remember": DECIDERS,
    "submit add_budget": DECIDERS,
    "submit edit": DECIDERS,
    "submit standing": DECIDERS,
    "submit top_up": FOR_THE_BUDGET,
    "submit deny": DECIDERS,
    "submit grant": DECIDERS,
    "submit decline": STOPPERS,
    "command /approvals": PEOPLE,
}


@pytest.fixture(scope="module")
def setup():
    with PermissionSetup() as setup:
        yield setup


def test_the_table_has_a_row_for_every_route_and_slack_action_and_no_other(setup):
    assert Counter(routes_of(setup)) == Counter(shape(route) for route in ROUTES)
    actions = [f"{how} {action}" for how in ("press", "submit") for action in ATTEMPTS]
    commands = [f"command {entry['command']}" for entry in slack_manifest()["features"]["slash_commands"]]
    assert sorted(SLACK) == sorted(actions + commands)


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_lets_in_exactly_its_callers_and_changes_nothing_for_the_rest(setup, route):
    allowed, *body = ROUTES[route]
    assert setup.let_in(Route(setup, route, *body, readers=OWN_AGENTS | READERS), CALLERS) == allowed


@pytest.mark.parametrize("action", SLACK)
def test_a_slack_action_lets_in_exactly_its_members_and_changes_nothing_for_the_rest(setup, action):
    assert setup.let_in(SlackAction(setup, action), MEMBERS) == SLACK[action]
