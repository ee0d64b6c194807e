"""For the commands that a person runs through the API."""

import os

import click

from approvals import Client


def person_client() -> Client:
    token = os.environ.get("APPROVALS_USER_TOKEN", "").strip()
    if not token:
        raise click.ClickException("set APPROVALS_USER_TOKEN to your token, from `approvals users token EMAIL`")
    return Client(token=token, retry_for=0)
