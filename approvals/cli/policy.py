"""`approvals policy`."""

from pathlib import Path

import click

from approvals.cli.output import note, print_table
from approvals.cli.policy_explain import explain_command
from approvals.cli.policy_history import history_command
from approvals.cli.policy_replay import replay_command
from approvals.cli.policy_suggest import suggest_command
from approvals.enforcer.policy.budgets import Budget
from approvals.enforcer.policy.warnings import policy_warnings
from approvals.resources import CONFIG
from approvals.service.policy_file import load_policy, read_policy_text
from approvals.values.durations import show_duration
from approvals.values.money import show_usd
from approvals.values.text import counted


@click.group("policy", commands=[explain_command, history_command, replay_command, suggest_command])
def command() -> None:
    """Check, explain, replay and draft policies."""


@command.command()
@click.argument("name", type=click.Choice(sorted(path.stem for path in CONFIG.glob("*.toml")), case_sensitive=False))
def example(name: str) -> None:
    """Print one of the shipped policies, to start your own from."""
    click.echo(read_policy_text(CONFIG / f"{name}.toml"), nl=False)


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
def check(file: Path, strict: bool) -> None:
    """Find errors and likely mistakes. It reads a policy as the server would, and shows its budgets."""
    loaded = load_policy(file)
    rows = [
        [
            name,
            f"{profile.max_actions:,}",
            show_duration(profile.max_time),
            show_usd(profile.max_cost_usd),
            len(profile.tools),
            profile.approvers or "every approver",
        ]
        for name, profile in loaded.policy.profiles.items()
    ]
    print_table(["PROFILE", "ACTIONS", "TIME", "COST", "RULES", "APPROVERS"], rows)
    if budgets := loaded.policy.budgets:
        click.echo()
        header = ["BUDGET", "PER", "PERIOD", "COST", "PAYOUTS", "ACTIONS", "APPROVERS"]
        print_table(header, [_budget_row(name, budget) for name, budget in budgets.items()])
    warnings = policy_warnings(loaded.policy)
    for warning in warnings:
        note(f"Warning: {warning}")
    click.echo(
        f"The policy is valid, with {counted(len(warnings), 'warning')}." if warnings else "The policy is valid."
    )
    if strict and warnings:
        raise click.exceptions.Exit(1)


def _budget_row(name: str, budget: Budget) -> list[object]:
    money = (None if limit is None else show_usd(limit) for limit in (budget.max_cost_usd, budget.max_payout_usd))
    period = f"{budget.period} ({budget.timezone})"
    return [name, budget.per, period, *money, budget.max_actions, budget.approvers or "admins"]
