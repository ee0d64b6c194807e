"""`approvals standing`."""

from urllib.parse import quote

import click
import msgspec

from approvals.cli.output import json_option, note, print_json, print_table
from approvals.cli.remote import ListsByDefault, call, fetch_list, limit_option
from approvals.service.views.standing import StandingView, revoked_line, until_words, use_words
from approvals.values.text import shorten


@click.group("standing", cls=ListsByDefault)
def command() -> None:
    """List and revoke standing approvals and what is remembered, as the person in APPROVALS_USER_TOKEN."""


@command.command("list")
@click.option("--all", "with_ended", is_flag=True, help="Also those that have ended.")
@limit_option
@json_option
def list_standing(with_ended: bool, limit: int, as_json: bool) -> None:
    """List standing approvals and what is remembered.

    The newest come first. The JSON has each one's whole scope and latest uses.
    """
    documents = fetch_list("/v1/standing", limit, status="all" if with_ended else None)
    if as_json:
        print_json(documents)
    elif documents:
        rows = [_row(msgspec.convert(document, StandingView)) for document in documents]
        print_table(["ID", "COVERS", "PROFILE", "KEY", "GIVEN BY", "USED", "LASTS"], rows)
    else:
        note("Nothing is remembered, and no standing approval is in force.")


@command.command()
@click.argument("standing_id", metavar="ID")
@json_option
def revoke(standing_id: str, as_json: bool) -> None:
    """End a standing approval now. Its actions will ask again."""
    document = call("POST", f"/v1/standing/{quote(standing_id.strip(), safe='', errors='replace')}/revoke", {})
    if as_json:
        print_json(document)
    else:
        click.echo(revoked_line(msgspec.convert(document, StandingView)))


def _row(entry: StandingView) -> list[object]:
    scope = entry.scope
    named = [*scope.programs, *scope.destinations, *scope.recipients, *scope.environments] if scope else [entry.kind]
    covers = shorten(entry.value + (f" ({', '.join(named)})" if named else ""), 60)
    lasts = entry.ended_because or until_words(entry)
    return [
        entry.id,
        covers,
        entry.profile,
        entry.key or "any",
        entry.given_by,
        use_words(entry) if scope else "",
        lasts,
    ]
