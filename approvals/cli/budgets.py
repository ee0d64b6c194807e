"""`approvals budgets`."""

import json
from urllib.parse import quote

import click
import msgspec

from approvals.cli.output import json_option, note, print_facts, print_json, print_table
from approvals.cli.remote import ListsByDefault, call, fetch, fetch_list, limit_option
from approvals.service.people_and_keys.keys import parse_tags
from approvals.service.queries.account_page import AccountDetails, RunShare
from approvals.service.views import accounts
from approvals.service.views.accounts import AccountView
from approvals.values.money import parse_usd, show_usd
from approvals.values.text import counted, shorten, visible_line

_MINUTE = "%Y-%m-%d %H:%M UTC"

tags_argument = click.argument("tags", nargs=-1, metavar="[TAG=VALUE]...")


@click.group("budgets", cls=ListsByDefault)
def command() -> None:
    """List, show and top up shared budgets, as the person whose token is in APPROVALS_USER_TOKEN."""


@command.command("list")
@click.option("--budget", metavar="NAME", help="Only this budget's accounts.")
@click.option("--search", metavar="WORDS", help="Only accounts with these words in their tags.")
@limit_option
@json_option
def list_accounts(budget: str | None, search: str | None, limit: int, as_json: bool) -> None:
    """List the shared budgets' accounts. Those that will run out soonest come first."""
    documents = fetch_list("/v1/budgets", limit, budget=budget, q=search)
    if as_json:
        print_json(documents)
    elif documents:
        rows = [_row(msgspec.convert(document, AccountView)) for document in documents]
        print_table(["BUDGET", "ACCOUNT", "PERIOD", "USED", "%", "RUNS OUT"], rows)
    else:
        note("No account matches." if search else "No account has been used in this period.")


@command.command()
@click.argument("budget")
@tags_argument
@click.option("--period", metavar="NAME", help="An earlier one, such as 2027-01, 2027-W05 or 2027-01-31.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="The most runs to list.")
@json_option
def show(budget: str, tags: tuple[str, ...], period: str | None, limit: int, as_json: bool) -> None:
    """Show an account's top-ups and runs.

    Name it by its tags, in their own letter case, as in `tenants tenant=north`. `tenant=` is the runs without one.
    """
    document = fetch(
        f"{_path(budget)}/account", {"account": json.dumps(_account(tags)), "period": period, "limit": limit}
    )
    if as_json:
        print_json(document)
        return
    details = msgspec.convert(document, AccountDetails)
    print_facts(_facts(details))
    if runs := details.runs.items:
        click.echo()
        print_table(["RUN", "COST", "PAID OUT", "ACTIONS", "FOR"], map(_run_row, runs))
    if details.runs.next_cursor:
        note(f"These are the latest {len(runs):,} of {counted(details.run_count, 'run')}.")


@command.command("top-up")
@click.argument("budget")
@tags_argument
@click.option("--add-usd", metavar="AMOUNT", help="Dollars to add.")
@click.option("--add-payout-usd", metavar="AMOUNT", help="Dollars to add for payouts.")
@click.option("--add-actions", metavar="N", help="Actions to add.")
@click.option("--reason", required=True, help=accounts.TOP_UP_REASON_HINT)
@json_option
def top_up(budget: str, tags: tuple[str, ...], as_json: bool, **addition: object) -> None:
    """Add to an account until its period ends. Name it as in `tenants tenant=north`."""
    document = call("POST", f"{_path(budget)}/top-up", {"account": _account(tags), **addition})
    view = msgspec.convert(document, AccountView)
    if as_json:
        print_json(document)
    else:
        click.echo(visible_line(f"Topped up {accounts.account_title(view)}. It has used {accounts.use_line(view)}."))
    if view.card_id:
        note("That is still too little for the action on its card.")
    elif view.account and not (view.actions.used or view.actions.held):
        note("Note: no run has used this account in this period. Check its spelling with `approvals budgets list`.")


def _path(budget: str) -> str:
    return f"/v1/budgets/{quote(budget.strip(), safe='', errors='replace')}"


def _account(tags: tuple[str, ...]) -> dict[str, str | None]:
    return {name: value.strip() or None for name, value in parse_tags(tags).items()}


def _runs_out(view: AccountView) -> str | None:
    return accounts.account_state(view) or (f"{view.runs_out_at:{_MINUTE}}" if view.runs_out_at else None)


def _row(view: AccountView) -> list[object]:
    tags = " ".join(f"{tag}={value or ''}" for tag, value in view.account.items())
    return [view.budget, tags, view.period, accounts.use_words(view), view.percent_used, _runs_out(view)]


def _run_row(run: RunShare) -> list[object]:
    money = (show_usd(parse_usd(amount)) for amount in (run.cost_usd, run.payout_usd))
    return [run.run_id, *money, f"{run.actions:,}", shorten(run.purpose or run.task_id, 50)]


def _facts(details: AccountDetails) -> dict[str, object]:
    view = details.account
    return {
        "Account": accounts.account_title(view),
        "Used": f"{accounts.use_line(view)} ({view.percent_used}%)",
        "State" if accounts.account_state(view) else "Runs out": _runs_out(view),
        "Card": view.card_id,
        "Ends": f"{view.ends_at:{_MINUTE}}",
        "Top-ups": [
            f"{accounts.top_up_words(one)} by {one.by}, {one.at:{_MINUTE}}: {one.reason}" for one in details.top_ups
        ],
        "Earlier": list(map(accounts.use_line, details.earlier)),
    }
