"""`approvals audit`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TextIO

import click

from approvals.audit.files import json_lines, read_checkpoints, read_export
from approvals.audit.records import Record
from approvals.audit.signing import Signer
from approvals.audit.verify import Verification, verify
from approvals.cli.local import open_service
from approvals.cli.output import moment
from approvals.clock import Clock
from approvals.service.auditing.check import check_log
from approvals.service.auditing.checkpoint import make_checkpoint
from approvals.service.auditing.export import export_records
from approvals.service.auditing.rows import all_checkpoints, latest_checkpoint
from approvals.settings import parse_age
from approvals.values.text import counted, visible_line

_TEXT_FILE = click.File(encoding="utf-8-sig", errors="replace")
_KEY = re.compile(r"\s*[0-9a-fA-F]{64}\s*")


@click.group("audit")
def command() -> None:
    """Export and verify the audit log. All but `verify FILE` work on the server's own database."""


@command.command()
@click.option("--details", is_flag=True, help="Add each event's details, decrypted.")
def export(details: bool) -> None:
    """Print the audit log as signed JSON Lines."""
    with open_service() as service:
        service.read(lambda db: _print(export_records(db, details=details)))


@command.command("public-key")
def print_public_key() -> None:
    """Print the key that verifies exports. It verifies checkpoints too."""
    with open_service() as service:
        click.echo(Signer(service.context.keyring).public_key)


@command.command()
@click.option("--brief", is_flag=True, help="One short line. It proves as much, but may not name a removed run.")
def checkpoint(brief: bool) -> None:
    """Sign the audit log as it stands. It prints a checkpoint, to be kept elsewhere."""
    with open_service() as service:
        make_checkpoint(service)
        latest = service.read(latest_checkpoint)
        if latest is None:
            raise click.ClickException("the log is empty, so there is nothing to sign")
        service.read(lambda db: _print([latest] if brief else all_checkpoints(db)))


def _public_key(context: click.Context, option: click.Parameter, typed: str | None) -> str | None:
    if typed is None:
        return None
    # The text is tried as a key first, so that a file named after the key cannot replace it.
    if not _KEY.fullmatch(typed):
        with suppress(click.BadParameter):
            typed = _TEXT_FILE.convert(typed, option, context).read(1000)
    if not _KEY.fullmatch(typed):
        raise click.BadParameter("must be the 64 hex digits from `approvals audit public-key`, or a file of them")
    return typed.strip().lower()


@command.command("verify")
@click.argument("file", type=_TEXT_FILE, required=False)
@click.option("--public-key", metavar="FILE|HEX", callback=_public_key, help="The key that must have signed the log.")
@click.option(
    "--checkpoint", "kept_files", type=_TEXT_FILE, multiple=True, help="A checkpoint kept elsewhere. Repeat for more."
)
@click.option(
    "--keep-runs", type=parse_age, metavar="AGE", help="Refuse the deletion of anything younger, such as 90d."
)
def verify_log(
    file: TextIO | None, public_key: str | None, kept_files: tuple[TextIO, ...], keep_runs: int | None
) -> None:
    """Check an export, or the live log.

    An export needs no secret and no database. Without FILE, every run's figures are checked too.
    """
    kept = (checkpoint for kept_file in kept_files for checkpoint in read_checkpoints(kept_file))
    before_ms = None if keep_runs is None else Clock().now_ms() - keep_runs
    if file:
        verification = verify(read_export(file), public_key, kept, before_ms)
    else:
        with open_service() as service:
            verification = service.read(check_log, public_key, kept, before_ms)
    if verification.flaws:
        click.echo("The log does not verify. Checking stops at the first bad place, so there may be others.")
        for flaw in verification.flaws:
            click.echo(visible_line(f"FAILED: {flaw}"))
        raise SystemExit(1)
    for line in _proved(verification, is_live=not file):
        click.echo(line)
    for gap in _gaps(verification, is_live=not file, knows_key=bool(public_key or kept_files)):
        click.echo(f"Not checked: {gap}")


def _proved(verification: Verification, *, is_live: bool) -> Iterator[str]:
    events, chains = counted(verification.events, "event"), counted(verification.chains, "chain")
    yield f"Verified {events} in {chains}, and {counted(verification.checkpoints, 'checkpoint')}."
    if verification.deleted_runs:
        yield f"The checkpoints sign the deletion of {counted(verification.deleted_runs, 'old run')}."
    if verification.dropped_checkpoints:
        yield f"The log begins after checkpoint {verification.dropped_checkpoints}, as a later one says that it should."
    if is_live:
        yield "Every event decrypts, and every run's figures agree with its events."
    elif start := verification.start:
        plain = ", plain details included" if start.details else ""
        yield f"The export is as it was signed at {moment(start.at_ms)}{plain}."
    if kept := verification.newest_kept:
        covered = counted(verification.kept_events, "event")
        yield f"Kept checkpoint {kept.number}, of {moment(kept.at_ms)}, covers {covered}: none was changed or removed."


def _gaps(verification: Verification, *, is_live: bool, knows_key: bool) -> Iterator[str]:
    if not (is_live or knows_key):
        yield "who signed it. The key came from the file itself, so anyone could have made it. Pass --public-key."
    if verification.newest_kept is None:
        yield "whether runs or their last events were removed from the database. Pass a --checkpoint kept elsewhere."
    elif verification.newest_kept.number <= verification.dropped_checkpoints:
        yield "whether the log follows from the kept checkpoint, which is older than all of it. Pass a later one."
    else:
        later = counted(verification.events - verification.kept_events, "later event")
        yield f"whether anything written after that checkpoint was removed from the database. The log has {later}."
    if not is_live:
        yield "the runs' figures and the encrypted details. `approvals audit verify` on the server checks them."


def _print(records: Iterable[Record]) -> None:
    for piece in json_lines(records):
        click.echo(piece, nl=False)
