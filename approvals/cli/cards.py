"""`approvals cards`."""

import shlex
import sys
from datetime import UTC, datetime

import click
import msgspec

from approvals.cli.output import json_option, note, print_facts, print_json, print_table, whole_seconds
from approvals.cli.remote import Json, ListsByDefault, call, fetch_list, limit_option, path_of, stated
from approvals.service.views import wording
from approvals.service.views.accounts import AccountView
from approvals.service.views.cards import CardView
from approvals.service.views.edits import names_another_amount
from approvals.service.views.standing import scope_facts
from approvals.values import text

_STATUSES = ["pending", "approved", "denied", "expired", "cancelled", "ended", "all"]


@click.group("cards", cls=ListsByDefault)
def command() -> None:
    """List, show, approve and deny cards, as the person whose token is in APPROVALS_USER_TOKEN."""


@command.command("list")
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False), default="pending", show_default=True)
@click.option("--run", "run_id", metavar="RUN", help="Only this run's cards.")
@limit_option
@json_option
def list_cards(status: str, run_id: str | None, limit: int, as_json: bool) -> None:
    """List cards. Pending ones come soonest to expire first, and others newest first."""
    documents = fetch_list("/v1/cards", limit, status=status, run_id=run_id)
    if as_json:
        print_json(documents)
    elif documents:
        rows = [_row(msgspec.convert(document, CardView)) for document in documents]
        print_table(["CARD", "STATUS", "ACTION", "REASONS", "COST", "TO"], rows)
    else:
        note("No cards are waiting." if status == "pending" else "There are no such cards.")


@command.command()
@click.argument("card")
@json_option
def show(card: str, as_json: bool) -> None:
    """Show all of a card. CARD is its id or its link."""
    document = call("GET", path_of("card", card))
    if as_json:
        print_json(document)
    else:
        print_facts(_facts(msgspec.convert(document, CardView)))


@command.command()
@click.argument("card")
@click.option("--comment", help="Reaches the agent. It does not change the action.")
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change an argument, such as amount=50 or lines.0.qty=2.",
)
@click.option("--in-full", is_flag=True, help="Pay in full, though the comment names another amount.")
@click.option(
    "--add-usd",
    metavar="AMOUNT",
    help="Also add this much to what ran out: the run's budget, its payouts or, with --comment, a shared budget.",
)
@click.option("--add-tokens", metavar="N", help="Also add this many tokens.")
@click.option("--remember", is_flag=True, help="Do not ask this profile about this recipient or tool again.")
@click.option(
    "--for", "length", metavar="TIME", help="Also allow actions like it for this long, such as 1h, or for the run: run."
)
@click.option("--max-uses", metavar="N", help="With --for: the most further uses.")
@click.option("--max-usd", metavar="AMOUNT", help="With --for: the most further dollars, in costs and payouts.")
@json_option
def approve(card: str, as_json: bool, changes: tuple[str, ...], in_full: bool, **answer: object) -> None:
    """Let the action go ahead once. It runs as `cards show` shows it, or with your changes."""
    path = path_of("card", card)
    terms = stated({"for": answer.pop("length"), **{name: answer.pop(name) for name in ("max_uses", "max_usd")}})
    if terms and "for" not in terms:
        raise click.UsageError("--max-uses and --max-usd need --for.")
    if not all("=" in change for change in changes):
        raise click.UsageError("--set takes NAME=VALUE, such as amount=50.")
    if answer["comment"] and not (changes or in_full or answer["add_usd"]):
        _refuse_an_edit_by_comment(msgspec.convert(call("GET", path), CardView), str(answer["comment"]))
    if terms:
        _confirm_scope(msgspec.convert(call("GET", path), CardView))
    arguments = {name.strip(): value for name, _, value in (change.partition("=") for change in changes)}
    answered = call("POST", path + "/approve", answer | {"arguments": arguments or None, "standing": terms or None})
    _print_outcome(answered, as_json)
    if line := wording.unapproved_edit_line(msgspec.convert(answered, CardView), had_comment=bool(answer["comment"])):
        click.echo(line, err=True)


def _confirm_scope(card: CardView) -> None:
    """If it has none, the server says why. A script is not asked."""
    if card.standing_scope and card.status == "pending":
        facts = scope_facts(card.standing_scope, card.asker.key, card.profile)
        lines = [f"  {label}: {value}" for label, value in facts.items()]
        click.echo(
            "\n".join(["--for covers later actions within this scope:", *lines, wording.standing_caveat(card)]),
            err=True,
        )
        if sys.stdin.isatty():
            click.confirm("Approve, and allow those?", abort=True, err=True)


def _refuse_an_edit_by_comment(card: CardView, comment: str) -> None:
    if card.can_edit and not card.edited_by and names_another_amount(card.action, comment, in_dollars=True):
        raise click.ClickException(
            f"a comment changes nothing, so this would pay {wording.dollars(card.action.payout_usd)}. "
            "Change the amount with --set NAME=VALUE, or add --in-full"
        )


@command.command()
@click.argument("card")
@click.option("--comment", help="Reaches the agent: say what to do instead.")
@json_option
def deny(card: str, as_json: bool, **answer: object) -> None:
    """Refuse the action. The run goes on."""
    _print_outcome(call("POST", path_of("card", card) + "/deny", answer), as_json)


def _print_outcome(document: Json, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        card = msgspec.convert(document, CardView)
        moved = f"The edited action is on {card.id}." * (card.status == "pending" and bool(card.edited_by))
        lines = [wording.outcome_line(card), wording.edit_line(card), moved, wording.remembered_line(card)]
        click.echo("\n".join(filter(None, lines)))


def _time_left(card: CardView) -> str:
    return whole_seconds((card.expires_at - datetime.now(UTC)).total_seconds() * 1000)


def _row(card: CardView) -> list[object]:
    action, impact = card.action, card.cost_impact
    cost = wording.dollars(impact.needs_usd) if impact.needs_usd else "unbounded" if impact.unbounded else "unpriced"
    if impact.payout:
        cost = f"{wording.dollars(impact.payout.needs_usd) if impact.payout.needs_usd else 'unknown'} payout"
    return [
        card.id,
        f"{_time_left(card)} left" if card.status == "pending" else card.status,
        text.shorten(action.name, 30) + (f" by {text.shorten(card.sub_agent, 30)}" if card.sub_agent else ""),
        card.reasons,
        cost,
        text.shorten(", ".join(filter(None, [*action.recipients, action.destination])), 50),
    ]


def _top_up_command(card: CardView, account: AccountView) -> str:
    tags = [f"{tag}={value or ''}" for tag, value in account.account.items()]
    options = [f"--{name.replace('_', '-')}={amount}" for name, amount in card.suggested_top_ups[account.id].items()]
    return f"approvals budgets top-up {shlex.join([account.budget, *tags, *options])} --reason ..."


def _facts(card: CardView) -> dict[str, object]:
    waiting = f" (in {_time_left(card)})" if card.status == "pending" else ""
    return {
        "Card": card.id,
        "Status": wording.outcome_line(card),
        "Comment": "\n".join(wording.answer_lines(card)).splitlines(),
        "Why": wording.reason_lines(card),
        "Earlier": [wording.earlier_write_line(write) for write in card.earlier_writes],
        "Answers": wording.shared_budget_lines(card),
        "Top up": [_top_up_command(card, account) for account in wording.short_accounts(card)],
        "Action": card.action.name,
        **wording.action_facts(card),
        "Command": (wording.command_text(card) or "").splitlines(),
        "Arguments": (wording.arguments_text(card) or "").splitlines(),
        **wording.money_facts(card),
        "Calls so far": [wording.calls_line(card), *map(wording.recent_call_line, card.calls_so_far.recent)],
        **wording.asker_facts(card),
        "Run": f"{card.run_id} (profile {card.profile})",
        "The agent claims": (card.justification or "").splitlines(),
        "Expires": f"{card.expires_at:%Y-%m-%d %H:%M:%S} UTC{waiting}",
        "Trace": card.trace_id,
        "Page": card.url,
    }
