"""`approvals users`."""

import click

from approvals.cli.local import open_service
from approvals.cli.output import json_option, note, print_json, print_table
from approvals.clock import to_datetime
from approvals.service.inputs import parse, parse_form
from approvals.service.notifications.deciders import is_away
from approvals.service.people_and_keys import api_tokens, away, links, people
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from approvals.store.tables.people import User
from approvals.values.text import counted, visible_line

_ROLES = "viewer|approver|admin"


@click.group("users")
def command() -> None:
    """Manage people and their tokens, on the server's own database."""


@command.command()
@click.argument("email")
@click.option(
    "--role", required=True, metavar=_ROLES, help="A viewer reads, an approver also decides, an admin also manages."
)
@click.option("--group", "groups", multiple=True, help="Groups that a profile's `approvers` may name, such as a,b.")
@click.option("--slack-id", help="Their Slack member id, so that they can answer in Slack.")
def add(email: str, role: str, groups: tuple[str, ...], slack_id: str | None) -> None:
    """Add a person."""
    new = parse(people.NewUser, {"email": email, "role": role, "groups": [*groups], "slack_id": slack_id})
    with open_service(may_create=True) as service:
        user = service.write(people.add_user, Operator(), new)
    click.echo(f"Added {_describe(user)}.")
    note("`approvals users invite EMAIL` prints a link with which they choose a password.")


@command.command("list")
@json_option
def list_users(as_json: bool) -> None:
    """List everyone."""
    with open_service() as service:
        found, now_ms = service.read(people.list_users, Operator()), service.clock.now_ms()
    rows = [
        {"email": user.email, **people.membership_of(user), "away": _how_long(user) if is_away(user, now_ms) else None}
        for user in found
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(["EMAIL", "ROLE", "GROUPS", "SLACK ID", "AWAY"], [[*row.values()] for row in rows])


@command.command("set")
@click.argument("email")
@click.option("--role", metavar=_ROLES)
@click.option("--group", "groups", multiple=True, help="Replaces their groups, such as with a,b; '' leaves none.")
@click.option("--slack-id", help="Their Slack member id; '' unlinks it.")
def set_user(email: str, role: str | None, groups: tuple[str, ...], slack_id: str | None) -> None:
    """Change a person's role, groups or Slack id. What is left out stays as it is."""
    stated = {"role": role, "groups": [*filter(str.strip, groups)] if groups else None, "slack_id": slack_id}
    changes: dict[str, object] = {name: value for name, value in stated.items() if value is not None}
    if not changes:
        raise click.ClickException("say what to change: --role, --group or --slack-id")
    with open_service() as service:
        before = service.read(people.existing_user, email)
        user = service.write(people.amend_user, Operator(), email, changes)
        click.echo(f"Now {_describe(user)}.")
        if left := [group for group in before.groups if group not in user.groups]:
            click.echo(visible_line(f"No longer in {', '.join(left)}: --group replaces all of their groups."))
        _warn_if_last_admin(service, before)


@command.command("away")
@click.argument("email")
@click.option("--until", metavar="DATE", help="Their last day away, or a time. Left out: until `users back`.")
def mark_away(email: str, until: str | None) -> None:
    """Mark a person as away. They are not notified meanwhile."""
    absence = parse_form(away.Absence, {"until": until})
    with open_service() as service:
        user = service.write(away.mark_away, Operator(), email, absence)
    click.echo(f"{user.email} is away {_how_long(user)}.")


@command.command()
@click.argument("email")
def back(email: str) -> None:
    """Mark a person as back."""
    with open_service() as service:
        click.echo(f"{service.write(away.mark_back, Operator(), email).email} is back.")


@command.command()
@click.argument("email")
def remove(email: str) -> None:
    """Remove a person. Their tokens and sign-ins end at once."""
    with open_service() as service:
        user = service.write(people.remove_user, Operator(), email)
        click.echo(f"Removed {user.email}, with their tokens and sign-ins.")
        _warn_if_last_admin(service, user)


@command.command()
@click.argument("email")
def invite(email: str) -> None:
    """Print a link to set a password. It works once, and also resets a forgotten one."""
    with open_service() as service:
        click.echo(service.write(links.invitation_link, Operator(), email))


@command.command()
@click.argument("email")
@click.option("--name", help="What their account page calls it.")
def token(email: str, name: str | None) -> None:
    """Print a new API token. It is for their APPROVALS_USER_TOKEN, and cannot be shown again."""
    new = None if name is None else parse(api_tokens.NewToken, {"name": name})
    with open_service() as service:
        click.echo(service.write(people.create_user_token, Operator(), email, new))


@command.command("revoke-tokens")
@click.argument("email")
def revoke_tokens(email: str) -> None:
    """End a person's tokens, links and sign-ins."""
    with open_service() as service:
        ended = service.write(people.revoke_user_tokens, Operator(), email)
    click.echo(f"Revoked {counted(ended, 'token')}, counting links and sign-ins.")


def _warn_if_last_admin(service: Service, was: User) -> None:
    if was.role == "admin" and not service.read(people.has_admin):
        how = "Run `approvals users add EMAIL --role admin`, or `users set` for someone who is known."
        note(f"Warning: {was.email} was the only admin, so nobody can use the admin pages. {how}")


def _how_long(user: User) -> str:
    return f"until {to_datetime(user.away_until_ms):%Y-%m-%dT%H:%MZ}" if user.away_until_ms else "until further notice"


def _describe(user: User) -> str:
    return visible_line(f"{user.email} as {user.role}" + (f", in {', '.join(user.groups)}" if user.groups else ""))
