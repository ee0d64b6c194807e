"""`approvals serve`."""

import logging
import os
from collections.abc import Mapping

import click

from approvals.cli.process import (
    collect_garbage_seldom,
    host_option,
    log_to_stderr,
    raise_open_files_limit,
    stop_quietly_on_signals,
)
from approvals.cli.workers import extra_workers
from approvals.errors import SetupError
from approvals.server.assembly import Server
from approvals.service.installation.served import forgotten_policy, last_served, remember_server
from approvals.service.people_and_keys.links import needs_setup, setup_link
from approvals.service.service import Service
from approvals.settings import DEFAULT_PORT, OperationsSettings, Settings, load_settings

log = logging.getLogger(__name__)


@click.command("serve")
@host_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 takes a free one."
)
@click.option("--policy", metavar="FILE", help="[default: APPROVALS_POLICY, or the shipped one if none other was used]")
@click.option("--workers", type=click.IntRange(1, 256), default=1, help="Processes; more than one needs PostgreSQL.")
def command(host: str, port: int, policy: str | None, workers: int) -> None:
    """Run the server. That is the API, the pages, the notifications and the scheduler.

    It prints a set-up link for the first admin. Ctrl-C or SIGTERM stops it cleanly.
    """
    _prepare_process()
    environ = {**os.environ, "APPROVALS_POLICY": policy} if policy else dict(os.environ)
    _refuse_forgotten_policy(environ)
    server = Server(environ, host=host, port=port)
    with extra_workers(server, workers - 1, _prepare_process):
        server.service.write(remember_server)
        (_log_start if server.operations.log_format == "json" else _welcome)(server)
        server.run()


def _refuse_forgotten_policy(environ: Mapping[str, str]) -> None:
    """Runs before the `Server` is built, as its scheduler and channels would act under the wrong policy."""
    settings = load_settings(Settings, environ)
    if "policy" not in settings.model_fields_set:
        with Service(environ) as service:
            if fault := forgotten_policy(settings, service.read(last_served)):
                raise SetupError(fault)


def _welcome(server: Server) -> None:
    click.echo(f"Serving on {server.url}")
    click.echo(f"Policy: {server.service.context.policy_file.path}")
    if link := server.service.write(setup_link):
        click.echo(f"Create the first admin, with this one-time link: {link}")


def _log_start(server: Server) -> None:
    """Keeps the set-up link out of collected logs, where any reader could use it to become the admin."""
    log.info("Serving on %s with the policy %s", server.url, server.service.context.policy_file.path)
    if server.service.read(needs_setup):
        log.warning("No admin has signed in. Run `approvals users add EMAIL --role admin`, then `users invite EMAIL`.")


def _prepare_process() -> None:
    log_to_stderr(log_format=load_settings(OperationsSettings, os.environ).log_format)
    raise_open_files_limit()
    collect_garbage_seldom()
    stop_quietly_on_signals()
