"""`approvals db`."""

import os
from pathlib import Path

import click

from approvals.cli.local import open_service
from approvals.cli.output import moment, note
from approvals.errors import SetupError
from approvals.service.maintenance.backup import back_up, restore
from approvals.service.maintenance.move import move_to_postgresql
from approvals.service.maintenance.purge import purge
from approvals.settings import OperationsSettings, load_settings, parse_age, parse_run_age
from approvals.values.text import counted

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("db")
def command() -> None:
    """Back up, restore, move and purge the stored data. Run these as the server's user, with its settings."""


@command.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--without-secret", is_flag=True, help="Leave the secret out, if you keep it elsewhere.")
def backup_command(file: Path, without_secret: bool) -> None:
    """Write the data and secret to a new file. The server may be running."""
    rows = back_up(os.environ, file, with_secret=not without_secret)
    click.echo(f"Backed up {counted(rows, 'row')} to {file}.")
    note("It cannot be restored without the secret." if without_secret else "It holds the secret: keep it private.")


@command.command("restore")
@click.argument("file", type=_EXISTING_FILE)
@click.option("--despite-flaws", is_flag=True, help="Restore it even if its audit log does not verify.")
def restore_command(file: Path, despite_flaws: bool) -> None:
    """Put a backup into an empty database.

    It checks the backup first, and the database may be of either kind. Runs that were live in it are cancelled.
    """
    try:
        restored = restore(os.environ, file, despite_flaws=despite_flaws)
    except OSError as error:
        raise SetupError(f"cannot use {error.filename or file}: {error.strerror}") from None
    click.echo(f"Restored {counted(restored.rows, 'row')}, as they were at {moment(restored.backup_ms)}.")
    click.echo(f"Cancelled {counted(restored.cancelled_runs, 'live run')}, and ended every sign-in and one-time link.")
    for flaw in restored.audit_flaws:
        note(f"Warning: the audit log is flawed: {flaw}")
    note("Whatever happened after the backup is forgotten: revoke again any key, token or person revoked since.")


@command.command("move")
@click.option("--from", "file", type=_EXISTING_FILE, help="The SQLite file.  [default: the data folder's]")
def move_command(file: Path | None) -> None:
    """Move from SQLite to PostgreSQL. Stop the server first. APPROVALS_DATABASE_URL must name an empty database."""
    rows = move_to_postgresql(os.environ, file)
    click.echo(f"Moved {counted(rows, 'row')}. The SQLite file can no longer be served, and may be deleted.")
    note("Start the server with this APPROVALS_DATABASE_URL, and the same secret as before.")


@command.command("purge")
@click.option("--older-than", type=parse_age, metavar="AGE", help="Such as 90d.  [default: APPROVALS_KEEP_ARGUMENTS]")
@click.option(
    "--runs-older-than", type=parse_run_age, metavar="AGE", help="Whole runs.  [default: APPROVALS_KEEP_RUNS]"
)
@click.option(
    "--archive",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder to write runs to first.  [default: APPROVALS_ARCHIVE_DIR]",
)
def purge_command(older_than: int | None, runs_older_than: int | None, archive: Path | None) -> None:
    """Delete old data for good.

    That is the arguments of cards that ended long ago, sent notifications, and if asked whole runs.
    """
    given = {"keep_arguments": older_than, "keep_runs": runs_older_than, "archive_dir": archive}
    stated = {name: value for name, value in given.items() if value is not None}
    keep = load_settings(OperationsSettings, os.environ).model_copy(update=stated)
    if keep.keep_arguments is None and keep.keep_runs is None:
        raise SetupError("say what is old enough, with --older-than 90d, --runs-older-than or APPROVALS_KEEP_ARGUMENTS")
    with open_service() as service:
        purged = purge(service, keep)
    if keep.keep_runs is not None:
        archived = f", after archiving to {keep.archive_dir}" if keep.archive_dir and purged.old.runs else ""
        click.echo(f"Deleted {counted(purged.old.runs, 'run')}{archived}.")
    click.echo(
        f"Purged the arguments of {counted(purged.cards, 'card')}, {counted(purged.deliveries, 'sent notification')} "
        f"and {counted(purged.tokens, 'expired token')}."
    )
    if flaws := purged.old.flaws:
        raise SetupError(f"part of the audit log was left, since {flaws[0]}. Run `approvals audit verify`")
