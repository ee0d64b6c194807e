"""`approvals connections`."""

import sys

import click

from approvals.cli.local import open_service, served_policy_path
from approvals.cli.output import json_option, moment, note, print_json, print_table
from approvals.connections.check import check_connection
from approvals.errors import SetupError
from approvals.service.connections import manage
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.secret_text import MAX_SECRET_BYTES, read_secret
from approvals.service.inputs import parse_form
from approvals.service.permissions.callers import Operator
from approvals.service.policy_file import load_policy
from approvals.service.service import Service

_PROMPTS = {"basic": "USER:PASSWORD", "oauth2": "CLIENT_ID:CLIENT_SECRET", "aws": "ACCESS_KEY_ID:SECRET_ACCESS_KEY"}


@click.group("connections")
def command() -> None:
    """Manage the credentials that the server uses for agents, on the server's own database."""


# Click would quote an extra argument in its error, and that is most likely the secret.
_TAKES_A_SECRET = {"allow_extra_args": True}


@command.command(context_settings=_TAKES_A_SECRET)
@click.argument("name")
@click.option("--url", help="An HTTP API's base URL.")
@click.option("--ssh", metavar="USER@HOST[:PORT]", help="An SSH server.")
@click.option("--mcp", metavar="URL", help="A remote MCP server.")
@click.option("--openai", metavar="URL", help="For the gateway: the base URL of an OpenAI-compatible model server.")
@click.option("--anthropic", metavar="URL", help="For the gateway: the base URL of an Anthropic-compatible one.")
@click.option("--deployments", metavar="NAME=MODEL,...", help="For a model server: the model behind each of its names.")
@click.option(
    "--auth", help="bearer, basic, header:NAME, oauth2, aws or none.  [default: bearer, or the model API's own]"
)
@click.option("--environment", help="Such as production. Rules read it as every call's environment.")
@click.option("--host-key", help="For --ssh: the server's public key, as ssh-keyscan prints it.")
@click.option("--token-url", help="For oauth2: where to get an access token.")
@click.option("--scope", help="For oauth2: the scopes to ask for.")
@click.option("--aws-region", help="For aws: such as eu-west-1.")
@click.option("--aws-service", help="For aws: the name to sign with, such as s3.")
def add(**options: str | None) -> None:
    """Add a connection. Its secret is read from standard input, or from a hidden prompt."""
    new = parse_form(NewConnection, options)
    secret = _ask_for_secret(new.target.auth)
    with open_service(may_create=True) as service:
        service.write(manage.add_connection, Operator(), new, secret)
        profiles = _profiles_by_connection(service)
    click.echo(f"Added {new.name}. `approvals connections check {new.name}` tries it.")
    if new.name not in profiles:
        note(f'Note: no profile may use it yet. Give one connections = ["{new.name}"] in the policy.')


@command.command("set-secret", context_settings=_TAKES_A_SECRET)
@click.argument("name")
def set_secret(name: str) -> None:
    """Replace a connection's secret. It is read from standard input or a hidden prompt. The next call uses it."""
    with open_service() as service:
        auth = service.read(manage.get_connection, Operator(), name).target.auth
        if auth == "none":
            raise click.UsageError("This connection has no secret. To give it one, remove it and add it again.")
        service.write(manage.replace_secret, Operator(), name, _ask_for_secret(auth))
    click.echo("Replaced the secret.")


@command.command("list")
@json_option
def list_connections(as_json: bool) -> None:
    """List the connections. Each has the profiles that may use it."""
    with open_service() as service:
        found, profiles = service.read(manage.list_connections, Operator()), _profiles_by_connection(service)
    rows = [
        {
            "name": one.name,
            "kind": one.target.kind,
            "address": one.target.address,
            "auth": one.target.auth,
            "environment": one.environment,
            "profiles": profiles.pop(one.name, []),
            "secret_set_at": moment(one.secret_set_ms),
        }
        for one in found
    ]
    if as_json:
        print_json(rows)
    else:
        header = ["NAME", "KIND", "ADDRESS", "AUTH", "ENVIRONMENT", "PROFILES", "SECRET SET"]
        print_table(header, [[*row.values()] for row in rows])
    for name, listed_by in profiles.items():
        note(f"Warning: {name} does not exist yet, and is listed by {', '.join(listed_by)}.")


@command.command()
@click.argument("name")
@click.option("--path", default="", help="For HTTP: a path to GET that needs the secret, such as /v1/balance.")
def check(name: str, path: str) -> None:
    """Try a connection. The call is made from this machine, and changes nothing."""
    with open_service() as service:
        click.echo(check_connection(service, Operator(), name, path))


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a connection and its secret. A call that is under way finishes."""
    with open_service() as service:
        service.write(manage.remove_connection, Operator(), name)
    click.echo("Removed the connection.")


def _ask_for_secret(auth: str) -> str:
    if click.get_current_context().args:
        raise click.UsageError("A secret is never an argument. Give it on standard input, or at the prompt.")
    if auth == "none":
        return ""
    if not sys.stdin.isatty():
        return read_secret(auth, sys.stdin.buffer.read(MAX_SECRET_BYTES + 1))
    if auth == "key":
        raise click.UsageError("Give the private key on standard input: end the command with < FILE.")
    return read_secret(auth, click.prompt(_PROMPTS.get(auth, "Secret"), hide_input=True, err=True))


def _profiles_by_connection(service: Service) -> dict[str, list[str]]:
    try:
        policy = load_policy(served_policy_path(service)).policy
    except SetupError as error:
        note(f"Note: the policy could not be read. {error}")
        return {}
    return manage.profiles_by_connection(policy)
