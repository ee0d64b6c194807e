"""`approvals keys`."""

import click

from approvals.cli.local import open_service, served_policy_path
from approvals.cli.output import json_option, moment, note, print_json, print_table
from approvals.errors import SetupError
from approvals.service.inputs import parse, parse_form
from approvals.service.people_and_keys import keys
from approvals.service.permissions.callers import Operator
from approvals.service.policy_file import load_policy
from approvals.values.durations import show_duration
from approvals.values.text import counted


@click.group("keys")
def command() -> None:
    """Manage agent keys, on the server's own database."""


@command.command()
@click.argument("name")
@click.option(
    "--profile", "profiles", multiple=True, help="Profiles that it may open, such as a,b.  [default: default]"
)
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", help="A tag that all of its runs get.")
@click.option("--owner", metavar="EMAIL", help="The person whose key it is.")
def create(name: str, profiles: tuple[str, ...], tags: tuple[str, ...], owner: str | None) -> None:
    """Create an agent key, and print its token.

    The token cannot be shown again. Under a revoked key's name, it carries on that key's tasks and daily figures.
    """
    new = parse(keys.NewKey, {"name": name, "profiles": [*profiles], "tags": keys.parse_tags(tags), "owner": owner})
    with open_service(may_create=True) as service:
        click.echo(service.write(keys.create_key, Operator(), new))
        path = served_policy_path(service)
    try:
        known = load_policy(path).policy.profiles
    except SetupError as error:
        note(f"Note: its profiles were not checked against the policy. {error}")
        return
    for profile in sorted(set(new.profiles or ["default"]) - set(known)):
        note(f"Note: {path} has no profile {profile}. The key can open it once the server's policy has it.")


@command.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the keys. Revoked ones are left out."""
    with open_service() as service:
        found = service.read(keys.list_keys, Operator())
    rows = [
        {
            "name": key.name,
            "profiles": key.profiles,
            "status": "halted" if key.halted else "active",
            "created_at": moment(key.created_ms),
            "last_used_at": moment(key.last_used_ms),
        }
        for key in found
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(["NAME", "PROFILES", "STATUS", "CREATED", "LAST USED"], [[*row.values()] for row in rows])


@command.command()
@click.argument("name")
@click.option("--overlap", metavar="DURATION", help="How long the old token goes on working, such as 10m or 1d.")
def rotate(name: str, overlap: str | None) -> None:
    """Replace a key's token. It prints the new one and ends the old one. Its runs go on under the new token."""
    rotation = parse_form(keys.Rotation, {"overlap": overlap})
    with open_service() as service:
        click.echo(service.write(keys.rotate_key, Operator(), name, rotation))
    note(
        f"The old token ends in {show_duration(rotation.overlap)}." if rotation.overlap else "The old token has ended."
    )


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a key for good. Its runs are cancelled."""
    with open_service() as service:
        cancelled = service.write(keys.revoke_key, Operator(), name)
    click.echo(f"Revoked the key, and cancelled {counted(cancelled, 'run')}.")


@command.command()
@click.argument("name")
def halt(name: str) -> None:
    """Cancel a key's runs, and refuse new ones. That lasts until it is resumed."""
    with open_service() as service:
        cancelled = service.write(keys.halt_key, Operator(), name)
    click.echo(f"Halted the key, and cancelled {counted(cancelled, 'run')}. `approvals keys resume` lets it go on.")


@command.command()
@click.argument("name")
def resume(name: str) -> None:
    """Let a halted key open runs again."""
    with open_service() as service:
        service.write(keys.halt_key, Operator(), name, halted=False)
    click.echo("The key can open runs again.")
