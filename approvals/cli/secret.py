"""`approvals secret`."""

import click

from approvals.audit.signing import Signer
from approvals.cli.local import open_service
from approvals.cli.output import moment, note, print_table
from approvals.errors import SetupError
from approvals.service.maintenance.rotate_secret import rotate_secret


@click.group("secret")
def command() -> None:
    """Replace the installation's secret. Run these as the server's user, with its settings."""


@command.command()
def rotate() -> None:
    """Put a new secret in force. Servers may be running. Sign-ins, one-time links and run tokens end."""
    with open_service() as service:
        try:
            keyring, settings = rotate_secret(service), service.context.settings
        except OSError as error:
            raise SetupError(f"cannot use {error.filename}: {error.strerror}") from None
    click.echo(f"The secret {keyring.id} has replaced {keyring.former[-1].id}.")
    click.echo(f"The audit log's public key is now {Signer(keyring).public_key}")
    if settings.secret_key or settings.next_secret_key:
        note("Now set APPROVALS_SECRET_KEY to the new secret everywhere, and unset APPROVALS_NEXT_SECRET_KEY.")
    else:
        note(f"It is in {settings.secret_file}. A server with another data folder needs a copy of that file.")
    note("Take a new backup, and give the new public key to whoever verifies the log.")


@command.command("list")
def list_secrets() -> None:
    """List past and present secrets by id. Only their public keys are shown."""
    with open_service() as service:
        keyring = service.context.keyring
    ends = [*(moment(one.until_ms) for one in keyring.retired), "in force"]
    rows = [[one.id, end, Signer(one).public_key] for one, end in zip([*keyring.former, keyring], ends, strict=True)]
    print_table(["id", "until", "audit public key"], rows)
