"""Every endpoint under `/v1`.

A handler's docstring is its description in the OpenAPI document, and its first sentence is its line in the manual.
"""

import asyncio

from approvals.api.endpoint import Call, Endpoint, WaitQuery
from approvals.asgi.bearer import bearer_token
from approvals.asgi.bodies import header
from approvals.asgi.tracing import trace_id_of
from approvals.connections.ssh.documents import SshCommand, SshDecision
from approvals.enforcer.requests import ActionRequest, Settlement
from approvals.relay.asker import Asker
from approvals.relay.refusals import NotAllowed
from approvals.service.actions import authorize, resolve, settle, withdraw
from approvals.service.cards import answer, standing, top_up
from approvals.service.edits.approve import approve_drafted
from approvals.service.edits.draft import ApprovalWithChanges, draft_edit
from approvals.service.grants import grant, handoff
from approvals.service.inputs import (
    CardQuery,
    Decline,
    Denial,
    Finishing,
    Grant,
    Opening,
    PageQuery,
)
from approvals.service.insights import report, suggest
from approvals.service.insights.views import Report, Suggestion
from approvals.service.insights.window import ReportQuery
from approvals.service.permissions.access import as_agent
from approvals.service.permissions.callers import Person
from approvals.service.queries import account_page, budgets, cards, handoff_work, run_search, runs
from approvals.service.queries.standing import StandingQuery, get_standing, list_standing
from approvals.service.replay import jobs as replays
from approvals.service.runs import cancel, decline, finish, open_run
from approvals.service.views.accounts import AccountView
from approvals.service.views.actions import ActionInRun, ActionView, Decision
from approvals.service.views.cards import CardView
from approvals.service.views.common import Page
from approvals.service.views.handoff import Handoff, Work
from approvals.service.views.run_list import RunList
from approvals.service.views.runs import OpenedRun, OwnKey, RunView
from approvals.service.views.standing import StandingView


async def ask(call: Call) -> object:
    """Agent: ask before an action. Only `allow` lets it go ahead. Repeat the request to wait on its card.

    A caller that will not stay to wait sends the header `X-Approvals-Parks: true`, and keeps its approval.
    """
    parks = header(call.request, b"x-approvals-parks").strip().lower() == "true"
    return await authorize.authorize(
        call.service, call.caller, call.id, call.body, call.name, call.waiting, trace_id_of(call.request), parks=parks
    )


async def run_command(call: Call) -> object:
    """Agent: run one command through an SSH connection. The server asks about it, runs it and settles it."""
    asker = Asker(as_agent(call.caller), None, call.waiting, trace_id_of(call.request), call.id, call.name)
    try:
        return await call.ssh.send(asker, call.body, bearer_token(call.request))
    except NotAllowed as refusal:
        return refusal.decision


async def settle_action(call: Call) -> object:
    """Any token: report how an action went and what it cost.

    An agent settles an allowed action. A person who may cancel the run resolves an unknown outcome or an estimate,
    and the action then names them in `resolved_by`.
    """
    if isinstance(call.caller, Person):
        return await call.write(resolve.resolve_action, call.body, again=resolve.get_action)
    return await settle.settle(call.service, call.caller, call.id, call.body, call.name)


async def withdraw_action(call: Call) -> object:
    """Agent: take back a waiting action. Its card is cancelled, or its approval is void."""
    return await call.write(withdraw.withdraw, again=withdraw.withdraw)


async def open_task(call: Call) -> object:
    """Agent: open a run, or get a known task's latest.

    That run may have stopped, so check `status`; `wait` then waits for a grant or a decline. A granted run starts.
    A run token may only open a child run, with `within`.
    """
    return await open_run.open_run(
        call.service, call.caller, call.body, call.name, call.waiting, trace_id=trace_id_of(call.request)
    )


async def finish_run(call: Call) -> object:
    """Agent: end the run. On a run that has stopped, it only adds the note."""
    return await finish.finish_run(call.service, call.caller, call.id, call.body, call.name)


async def get_key(call: Call) -> object:
    """Agent: its key's name and profiles. `folders` are those in the profiles' `read` and `write`."""
    return await call.expire_and_read(runs.own_key)


async def list_runs(call: Call) -> object:
    """Any token: the runs that the caller may see. The newest or dearest come first. `tag.NAME=VALUE` filters."""
    return await call.expire_and_read(run_search.list_runs, call.query)


async def get_run(call: Call) -> object:
    """Any token: one run."""
    return await call.expire_and_read(runs.get_run, call.id)


async def list_actions(call: Call) -> object:
    """Any token: a run's actions, oldest first."""
    return await call.expire_and_read(runs.list_actions, call.id, call.query)


async def get_handoff(call: Call) -> object:
    """Any token: what a stopped run left behind. A live run that was granted answers with its parent's."""
    return await call.expire_and_read(handoff.get_handoff, call.id)


async def list_work(call: Call) -> object:
    """Any token: all the work in a handoff, oldest first."""
    return await call.expire_and_read(handoff_work.list_work, call.id, call.query)


async def cancel_run(call: Call) -> object:
    """Person: stop a run now."""
    return await call.write(cancel.cancel_run, again=runs.get_run)


async def revoke_run_token(call: Call) -> object:
    """Person: end a run's token. The run goes on, and opening its task again gives a new one."""
    return await call.write(cancel.revoke_run_token, again=runs.get_run)


async def grant_run(call: Call) -> object:
    """Person: give a stopped run's task a fresh run."""
    return await call.write(grant.grant_run, call.body, again=runs.get_run)


async def decline_run(call: Call) -> object:
    """Person: refuse a stopped run's task a fresh run. This ends any wait for one. The reason reaches the agent."""
    return await call.write(decline.decline_run, call.body, again=runs.get_run)


async def list_cards(call: Call) -> object:
    """Person: the cards. Pending ones come soonest to expire first, and any other list newest first."""
    return await call.expire_and_read(cards.list_cards, call.query)


async def get_card(call: Call) -> object:
    """Person: one card."""
    return await call.expire_and_read(cards.get_card, call.id)


async def approve_card(call: Call) -> object:
    """Person: approve a card, perhaps with changed `arguments`. It stays pending until its quorum is reached."""
    draft = await call.expire_and_read(draft_edit, call.id, call.body) if call.body.arguments else None
    card = await call.write(approve_drafted, call.body, draft, again=cards.get_card)
    return await cards.add_earlier_writes(call.service, call.caller, card)


async def deny_card(call: Call) -> object:
    """Person: deny a card. The comment reaches the agent."""
    card = await call.write(answer.deny_card, call.body, again=cards.get_card)
    return await cards.add_earlier_writes(call.service, call.caller, card)


async def list_standing_approvals(call: Call) -> object:
    """Person: standing approvals and what is remembered. The newest come first."""
    return await call.expire_and_read(list_standing, call.query)


async def revoke_standing_approval(call: Call) -> object:
    """Person: end a standing approval now. It also forgets a remembered entry."""
    return await call.write(standing.revoke_standing, again=get_standing)


async def list_budgets(call: Call) -> object:
    """Person: the shared budgets' accounts. They are of the present period, soonest to run out first."""
    return await call.expire_and_read(budgets.list_accounts, call.query)


async def get_budget_account(call: Call) -> object:
    """Person: one account of the budget named `id`. It has its top-ups, runs and earlier periods."""
    return await call.expire_and_read(account_page.find_account, call.id, call.query)


async def top_up_budget(call: Call) -> object:
    """Person: add to an account. `id` is the budget's name, and the addition lasts until its period ends."""
    return await call.write(top_up.top_up, call.body, again=budgets.get_account)


async def get_report(call: Call) -> object:
    """Person: where the budget went. `by` is any tag, key, owner or profile. `tag.NAME=VALUE` filters."""
    return await call.expire_and_read(report.make_report, call.query)


async def suggest_policy(call: Call) -> object:
    """Admin: the policy, redrafted from recorded runs. Nothing is applied."""
    return await call.expire_and_read(suggest.suggest_policy, call.query)


async def start_replay(call: Call) -> object:
    """Admin: begin to try another policy on recorded runs. Nothing is applied."""
    return await asyncio.to_thread(replays.start_replay, call.service, call.caller, call.body, call.name)


async def get_replay(call: Call) -> object:
    """Admin: a replay's progress and report."""
    return await call.expire_and_read(replays.get_replay, call.id)


# Routes are tried in order, so the two that every action uses come first.
ENDPOINTS = [
    Endpoint("POST", "/v1/runs/{id}/actions", ask, Decision, ActionRequest, WaitQuery),
    Endpoint("POST", "/v1/actions/{id}/settle", settle_action, ActionInRun, Settlement),
    Endpoint("POST", "/v1/actions/{id}/withdraw", withdraw_action, ActionInRun),
    Endpoint("POST", "/v1/runs/{id}/ssh", run_command, SshDecision, SshCommand, WaitQuery),
    Endpoint("POST", "/v1/runs", open_task, OpenedRun, Opening, WaitQuery, status=201),
    Endpoint("POST", "/v1/runs/{id}/finish", finish_run, RunView, Finishing),
    Endpoint("GET", "/v1/key", get_key, OwnKey),
    Endpoint("GET", "/v1/runs", list_runs, RunList, query=run_search.RunQuery),
    Endpoint("GET", "/v1/runs/{id}", get_run, RunView),
    Endpoint("GET", "/v1/runs/{id}/actions", list_actions, Page[ActionView], query=PageQuery),
    Endpoint("GET", "/v1/runs/{id}/handoff", get_handoff, Handoff),
    Endpoint("GET", "/v1/runs/{id}/handoff/work", list_work, Page[Work], query=handoff_work.WorkQuery),
    Endpoint("POST", "/v1/runs/{id}/cancel", cancel_run, RunView),
    Endpoint("POST", "/v1/runs/{id}/revoke-token", revoke_run_token, RunView),
    Endpoint("POST", "/v1/runs/{id}/grant", grant_run, RunView, Grant, status=201),
    Endpoint("POST", "/v1/runs/{id}/decline", decline_run, RunView, Decline),
    Endpoint("GET", "/v1/cards", list_cards, Page[CardView], query=CardQuery),
    Endpoint("GET", "/v1/cards/{id}", get_card, CardView),
    Endpoint("POST", "/v1/cards/{id}/approve", approve_card, CardView, ApprovalWithChanges),
    Endpoint("POST", "/v1/cards/{id}/deny", deny_card, CardView, Denial),
    Endpoint("GET", "/v1/standing", list_standing_approvals, Page[StandingView], query=StandingQuery),
    Endpoint("POST", "/v1/standing/{id}/revoke", revoke_standing_approval, StandingView),
    Endpoint("GET", "/v1/budgets", list_budgets, Page[AccountView], query=budgets.BudgetQuery),
    Endpoint(
        "GET",
        "/v1/budgets/{id}/account",
        get_budget_account,
        account_page.AccountDetails,
        query=account_page.AccountQuery,
    ),
    Endpoint("POST", "/v1/budgets/{id}/top-up", top_up_budget, AccountView, top_up.TopUpInput),
    Endpoint("GET", "/v1/report", get_report, Report, query=ReportQuery),
    Endpoint("GET", "/v1/policy/suggestion", suggest_policy, Suggestion, query=suggest.SuggestionQuery),
    Endpoint("POST", "/v1/policy/replays", start_replay, replays.ReplayView, replays.ReplayInput, status=201),
    Endpoint("GET", "/v1/policy/replays/{id}", get_replay, replays.ReplayView),
]
