"""`approvals demo`."""

import logging
import sys
import time

import click

from approvals import Client
from approvals.cli.process import host_option, log_to_stderr, stop_quietly_on_signals
from approvals.demo import narration
from approvals.demo.agent import TicketAgent
from approvals.demo.background_agents import SCRIPTED_APPROVER
from approvals.demo.setup import HISTORY_DAYS, VISITOR, DemoSetup, connect_shop, open_demo
from approvals.demo.shop import open_shop
from approvals.demo.team_agent import TEAM, build_the_teams_apps
from approvals.values.text import counted


@click.command("demo")
@click.option(
    "--agents",
    type=click.IntRange(0, 5000),
    default=0,
    metavar="N",
    help="First fill four weeks with N made-up runs, answered by a script.",
)
@host_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]")
def command(agents: int, host: str, port: int) -> None:
    """Try it on scratch data, with sample agents whose cards you answer.

    It reads none of your settings, and deletes its data when you end it with Ctrl-C. To answer from a phone, give
    --host this computer's address on your network.
    """
    log_to_stderr(logging.ERROR)
    stop_quietly_on_signals()
    with open_demo(host, port, HISTORY_DAYS if agents else 0) as demo_setup, open_shop() as shop:
        if agents:
            _fill_the_past(demo_setup, agents)
        visitor = _welcome(demo_setup)
        connect_shop(demo_setup.server.service, shop)
        agent = demo_setup.agent("demo-agent", "default", narration.held)
        TicketAgent(
            agent, shop.url, lambda card_id: narration.held(visitor.request("GET", f"/v1/cards/{card_id}"))
        ).work()
        narration.heading(
            f"The agent has finished. The service that it worked on saw {counted(len(shop.writes), 'write')}."
        )
        team_agent = demo_setup.agent("release-agent", "default", narration.held, team=TEAM)
        build_the_teams_apps(team_agent, visitor, shop.url)
        click.echo(f"\nLook around at {demo_setup.server.url}, and press Ctrl-C to end the demo.")
        while True:
            time.sleep(3600)


def _fill_the_past(demo_setup: DemoSetup, count: int) -> None:
    narration.heading(f"Running {counted(count, 'sample agent')} through the past {HISTORY_DAYS} days")
    click.echo(f"Their work and costs are made up, and {SCRIPTED_APPROVER} is a script.")
    with click.progressbar(length=count, hidden=not sys.stdout.isatty()) as progress:
        demo_setup.fill_the_past(count, lambda: progress.update(1))


def _welcome(demo_setup: DemoSetup) -> Client:
    token = demo_setup.add_person(VISITOR, "admin")
    narration.heading("You are the approver. Sign in with this one-time link:")
    click.secho(f"  {demo_setup.sign_in_link(VISITOR)}", fg="cyan")
    click.echo("To use a phone, start the demo with --host and this computer's address on your network.")
    click.echo("\nOr answer from another terminal, with `approvals cards`:")
    click.echo(f"  export APPROVALS_URL={demo_setup.server.url} APPROVALS_USER_TOKEN={token}")
    click.echo(f"\nThe policy is {demo_setup.policy_path}. Ctrl-C ends the demo and deletes its data.")
    return Client(demo_setup.server.url, token)
