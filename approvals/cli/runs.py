"""`approvals runs`."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, get_args

import click
import msgspec

from approvals.cli.output import json_option, note, print_facts, print_json, print_table, whole_seconds
from approvals.cli.remote import Json, ListsByDefault, call, fetch, fetch_list, limit_option, path_of, stated
from approvals.cli.window import tag_options, window_options
from approvals.enforcer.codes import STOP_REASONS, Outcome
from approvals.service.grants.handoff_text import asked_line
from approvals.service.insights.runs_csv import RUNS_A_PIECE, runs_csv
from approvals.service.views import wording
from approvals.service.views.actions import ActionView
from approvals.service.views.handoff import Work
from approvals.service.views.run_list import RunList, RunTotals, run_costs, run_payout
from approvals.service.views.runs import RunView, in_tree_order
from approvals.values import text
from approvals.values.text import visible

_PAYOUT = "PAYOUT"
_MOST_CHILDREN = 4000


@click.group("runs", cls=ListsByDefault)
def command() -> None:
    """List, show, cancel, grant, decline and resolve runs, as the person whose token is in APPROVALS_USER_TOKEN."""


@command.command("list")
@click.option("--status", metavar="WHAT", help="running, granted, live (either of those), stopped or needs_grant.")
@click.option("--task", "task_id", metavar="ID", help="Only this task's runs.")
@click.option("--within", metavar="RUN", help="The child runs of this run, which are otherwise left out.")
@window_options
@tag_options
@click.option("--sort", type=click.Choice(["newest", "cost"], case_sensitive=False), help="[default: newest]")
@limit_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print every run that matches as CSV, whatever --limit says.")
def list_runs(limit: int, as_json: bool, as_csv: bool, tags: dict[str, str], **options: Any) -> None:
    """List runs and their total cost.

    The newest come first. ~ marks an amount that is partly estimated or unsettled.
    """
    if as_json and as_csv:
        raise click.ClickException("choose either --json or --csv")
    within = options["within"] and path_of("run", options["within"]).rpartition("/")[2]
    filters = options | tags | {"within": within}
    if as_csv:
        for piece in runs_csv(_every_page(filters)):
            click.echo(piece.encode(), nl=False)
        return
    documents = fetch_list("/v1/runs", limit, **filters)
    if as_json:
        print_json(documents)
    elif documents:
        rows = [_row(msgspec.convert(document, RunView)) for document in documents]
        _print_table(["RUN", "STATUS", "PROFILE", "ACTIONS", "SPENT", _PAYOUT, "TIME", "TASK"], rows)
        totals = fetch("/v1/runs", filters | {"totals": True, "limit": 1})["totals"]
        note(_in_all(msgspec.convert(totals, RunTotals)))
    else:
        note("There are no such runs.")


def _every_page(filters: Json) -> Iterator[list[RunView]]:
    page = {"limit": RUNS_A_PIECE, "cursor": ""}
    while page["cursor"] is not None:
        found = msgspec.convert(fetch("/v1/runs", filters | page), RunList)
        yield found.items
        page["cursor"] = found.next_cursor


def _in_all(totals: RunTotals) -> str:
    payout = f", and paid out {wording.dollars(totals.payout_usd)}" if totals.payout_usd != "0.00" else ""
    return f"In all, {text.counted(totals.runs, 'run')} cost {wording.dollars(totals.spend.total_usd)}{payout}."


@command.command()
@click.argument("run")
@limit_option
@json_option
def show(run: str, limit: int, as_json: bool) -> None:
    """Show a run and its actions. Its sub-agents are listed too. RUN is its id or its link."""
    path = path_of("run", run)
    document = call("GET", path)
    actions = fetch_list(path + "/actions", limit)
    below = fetch_list("/v1/runs", _MOST_CHILDREN, below=document["id"])
    if as_json:
        print_json(document | {"actions": actions, "children": below})
        return
    view = msgspec.convert(document, RunView)
    print_facts(_facts(view) | {"Not done": _not_done(path) if view.left_undone else None})
    if below:
        click.echo()
        rows = [_child_row(*placed) for placed in in_tree_order(view.id, msgspec.convert(below, list[RunView]))]
        _print_table(["SUB-AGENT", "STATUS", "ACTIONS", "SPENT", _PAYOUT, "TIME", "RUN"], rows)
    if actions:
        click.echo()
        _print_actions(actions)


@command.command()
@click.argument("run")
@json_option
def cancel(run: str, as_json: bool) -> None:
    """Stop a run now. Its cards are cancelled."""
    document = call("POST", path_of("run", run) + "/cancel", {})
    if as_json:
        print_json(document)
    elif (reason := document["stop_reason"]) == "cancelled":
        click.echo(STOP_REASONS[reason])
    else:
        click.echo(f"It had already stopped. {STOP_REASONS[reason]}")


@command.command()
@click.argument("run")
@click.option("--reason", help="Why it may go on.")
@click.option("--max-actions", metavar="N")
@click.option("--max-time", metavar="DURATION", help="Such as 90s, 10m or '1h 30m'.")
@click.option("--max-cost-usd", metavar="AMOUNT")
@click.option("--max-payout-usd", metavar="AMOUNT")
@click.option("--max-model-calls", metavar="N")
@click.option("--max-tool-calls", metavar="N")
@click.option("--max-side-effects", metavar="N")
@click.option("--max-tokens", metavar="N")
@json_option
def grant(run: str, reason: str | None, as_json: bool, **limits: str | None) -> None:
    """Give a stopped run's task a fresh run. A limit that is left out takes the handoff's recommendation."""
    document = call("POST", path_of("run", run) + "/grant", {"limits": stated(limits), "reason": reason})
    if as_json:
        print_json(document)
    else:
        successor = msgspec.convert(document, RunView)
        budget = [*_usage(successor), f"up to {wording.dollars(successor.limits['max_cost_usd'])}"]
        if payouts := successor.limits.get("max_payout_usd"):
            budget.append(f"up to {wording.dollars(payouts)} in payouts")
        print_facts({"Granted": successor.id, "Budget": budget})
        note("Its clock starts when the agent opens the task again.")


@command.command()
@click.argument("run")
@click.option("--reason", help="Why it may not go on. The agent reads this.")
@json_option
def decline(run: str, reason: str | None, as_json: bool) -> None:
    """Refuse a stopped run's task a fresh run. This ends any wait for one."""
    document = call("POST", path_of("run", run) + "/decline", {"reason": reason})
    if as_json:
        print_json(document)
    else:
        click.echo(visible(wording.decline_line(msgspec.convert(document, RunView))))


@command.command()
@click.argument("run")
@json_option
def handoff(run: str, as_json: bool) -> None:
    """Show what a stopped run left behind. It recommends a budget for the next."""
    document = call("GET", path_of("run", run) + "/handoff")
    if as_json:
        print_json(document)
    else:
        click.echo(visible(document["text"]))


@command.command()
@click.argument("action")
@click.argument("outcome", metavar="OUTCOME", type=click.Choice([*get_args(Outcome)], case_sensitive=False))
@click.option("--cost-usd", metavar="AMOUNT", help="What it really cost.")
@click.option("--payout-usd", metavar="AMOUNT", help="What it really paid out.")
@click.option("--reference", help="What the destination calls it, such as an order number.")
@json_option
def resolve(action: str, as_json: bool, **settlement: str | None) -> None:
    """Say what became of an action. This can correct an estimated cost. `runs show` lists the actions' ids.

    OUTCOME is succeeded if it happened, not_executed if it did not, failed if it did not but had a cost, or unknown.
    """
    document = call("POST", path_of("action", action) + "/settle", settlement)
    if as_json:
        print_json(document)
    else:
        _print_actions([document["action"]])


def _print_actions(documents: list[Json]) -> None:
    rows = [_action_row(action) for action in msgspec.convert(documents, list[ActionView])]
    _print_table(["UTC", "ACTION", "STATE", "COST", _PAYOUT, "DESTINATION", "ID"], rows)


def _print_table(header: list[str], rows: list[list[object]]) -> None:
    """Most agents pay nothing out, and their tables have no column for it."""
    kept = [at for at, name in enumerate(header) if name != _PAYOUT or any(row[at] for row in rows)]
    print_table([header[at] for at in kept], ([row[at] for at in kept] for row in rows))


def _not_done(path: str) -> list[str]:
    return [asked_line(item) for item in msgspec.convert(call("GET", path + "/handoff")["asking"], list[Work])]


def _status(run: RunView) -> str:
    marks = {
        f"{len(run.left_undone):,} left undone": run.left_undone,
        "needs a grant": run.needs_grant,
        "declined": run.declined_by,
        "unenforced": run.shadow,
    }
    return ", ".join([run.stop_reason or run.status, *(mark for mark, is_set in marks.items() if is_set)])


def _usage(run: RunView) -> list[str]:
    used = msgspec.structs.asdict(run.used)
    caps = {name: run.limits[f"max_{name}"] for name in used if f"max_{name}" in run.limits}
    counts = [f"{used[name]:,} of {cap:,} {name.replace('_', ' ')}" for name, cap in caps.items()]
    return [*counts, f"{whole_seconds(run.elapsed_ms)} of {whole_seconds(float(run.limits['max_time']) * 1000)}"]


def _row(run: RunView) -> list[object]:
    spend = run.spend
    spent = ("~" if spend.estimated else "") + wording.dollars(run_costs(run).total_usd)
    payout = Decimal(run_payout(run))
    paid = ("~" if spend.reserved_payout_usd != "0.00" else "") + wording.dollars(payout) if payout else ""
    unknown = f"{spend.unknown_payouts:,} unknown" if spend.unknown_payouts else ""
    return [
        run.id,
        _status(run),
        run.profile,
        f"{run.used.actions:,}/{run.limits['max_actions']:,}",
        spent + (f" + {spend.unpriced_actions:,} unpriced" if spend.unpriced_actions else ""),
        " + ".join(filter(None, (paid, unknown))) or None,
        whole_seconds(run.elapsed_ms),
        text.shorten(run.task_id, 40),
    ]


def _child_row(depth: int, run: RunView) -> list[object]:
    _, status, _, *use, _ = _row(run)
    return ["> " * depth + text.shorten(run.process or "unnamed", 40), status, *use, run.id]


def _facts(run: RunView) -> dict[str, object]:
    return {
        "Run": run.id,
        "Within": run.within,
        "Status": [_status(run), *([wording.ending_line(run)] if run.stop_reason else [])],
        "Stopped by": run.stopped_by,
        "Declined by": run.declined_by,
        "Declined because": run.decline_reason,
        "Task": run.task_id,
        "Purpose": run.purpose,
        "Profile": run.profile,
        "Key": run.key,
        "Process": run.process,
        "Trace": run.trace_id,
        "Tags": [f"{name} = {value}" for name, value in run.tags.items()],
        "Mode": None if run.mode == "normal" else run.mode,
        "Used": _usage(run),
        "Cost": wording.spend_line(run.spend, run.limits),
        "Payouts": wording.payouts_line(run.spend),
        "Follows": run.parent_id and f"{run.parent_id}, granted by {run.granted_by}",
        "Grant's reason": run.grant_reason,
        "Followed by": run.successor_id,
    }


def _action_row(action: ActionView) -> list[object]:
    state: str = action.outcome or action.status
    if action.would_have:
        state += f" (would have: {', '.join(action.would_have)})"
    elif action.reason and action.reason != state:
        state += f" ({action.reason})"
    if action.resolved_by:
        state += f" (resolved by {action.resolved_by})"
    if action.cost_usd:
        cost = wording.dollars(action.cost_usd) + (" estimated" if action.cost_basis == "estimated" else "")
    elif action.reserved_usd:
        cost = f"{wording.dollars(action.reserved_usd)} {'reserved' if action.status == 'allowed' else 'asked for'}"
    else:
        cost = action.cost_basis or ""
    place = text.shorten(action.destination or "", 60)
    at, name = f"{action.created_at:%H:%M:%S}", text.shorten(action.name, 30)
    return [at, name, state, cost, wording.action_payout(action).lower(), place, action.id]
