"""Writes the manual's reference tables from the code: `make docs`.

A line `<!-- generated: NAME -->` on a page is followed by the table of that name, up to the next blank line.
"""

import ast
import inspect
import json
import re
from functools import cache, partial
from itertools import groupby, pairwise
from typing import get_args

import click
from approvals.notifiers.settings import AppriseSettings, SlackSettings, SmtpSettings, WebhookSettings

from approvals.api.endpoints import ENDPOINTS
from approvals.cli import AGENT_COMMANDS, main
from approvals.connections.settings import ConnectionSettings
from approvals.enforcer import codes
from approvals.enforcer.policy.budgets import Budget
from approvals.enforcer.policy.model import Policy, Price, Profile, ToolRule
from approvals.gateway.settings import GatewaySettings
from approvals.relay.outbound import OutboundSettings
from approvals.settings import OperationsSettings, Settings
from approvals.values.durations import parse_duration, show_duration
from approvals.web.sso.settings import SsoSettings
from tests.docs_examples import ROOT

PAGES = [ROOT / "docs" / f"{name}.md" for name in ("settings", "policy", "budgets", "cli", "api")]
_REGION = re.compile(r"^(<!-- generated: (\S+) -->\n)(?:.+\n)*", re.MULTILINE)
# By what they need. Every other command works on the server's database.
_COMMAND_GROUPS = {
    "server": {"serve", "demo"},
    "person": {"cards", "standing", "runs", "budgets", "report"},
    "policy": {"policy"},
    "agent": AGENT_COMMANDS,
}


def table(heads, rows):
    """Neighbours that differ only in their first cell share a row."""
    shared = [
        (", ".join(f"`{row[0]}`" for row in alike), *rest) for rest, alike in groupby(rows, key=lambda row: row[1:])
    ]
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (heads, *shared)]
    return [lines[0], "|---" * len(heads) + "|", *lines[1:]]


@cache
def docstrings(model):
    """By field. Pydantic could read them, but would do so whenever the server or a command starts."""
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def field_cells(model, name, write):
    """A default that cannot be written as a value is for the docstring to explain."""
    assert name in docstrings(model), f"{model.__name__}.{name} needs a docstring"
    field, meaning = model.model_fields[name], docstrings(model)[name]
    if field.is_required():
        return "required", meaning
    default = field.get_default(call_default_factory=True)
    default = getattr(default, "patterns", default)
    if default is not None and any(getattr(check, "func", None) is parse_duration for check in field.metadata):
        default = show_duration(default)
    written = isinstance(default, int | str | list | tuple) and "By default" not in meaning and write(default)
    return f"`{written}`" if written else "", meaning


def settings(*groups):
    rows = [
        (variable, *field_cells(group, name, _as_variable))
        for group in groups
        for name, variable in group.variables().items()
    ]
    return table(("Variable", "Default", "Meaning"), rows)


def _as_variable(default):
    return ", ".join(default) if isinstance(default, list) else json.dumps(default).strip('"')


def keys(model, start=None, before=None):
    names = list(model.model_fields)
    chosen = names[start and names.index(start) : before and names.index(before)]
    rows = [(name, *field_cells(model, name, partial(_as_toml, name))) for name in chosen]
    return table(("Key", "Default", "Meaning"), rows)


def _as_toml(name, default):
    return json.dumps([f"{mark}%" for mark in default] if name == "warn_at" else default)


def reasons(name):
    literal = inspect.getsource(codes).split(f"\n{name} = Literal[\n")[1].split("\n]")[0]
    comments = dict(re.findall(r'"(\w+)",  # (.+)', literal))
    return table(("Code", "When"), [(code, comments[code]) for code in get_args(getattr(codes, name))])


def first_sentence(text):
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


def commands(group):
    lines = [
        line
        for name in main.list_commands(click.Context(main))
        if group == next((key for key, names in _COMMAND_GROUPS.items() if name in names), "database")
        for line in _usages(name, main.get_command(click.Context(main), name))
    ]
    width = max(len(usage) for usage, _ in lines)
    return ["```text", *(f"{usage:{width}}  {does}" for usage, does in lines), "```"]


def _usages(name, command):
    if isinstance(command, click.Group):
        return [line for verb, inner in command.commands.items() for line in _usages(f"{name} {verb}", inner)]
    context = click.Context(command)
    operands = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    return [(" ".join([name, *operands]), first_sentence(command.help))]


def routes():
    """A handler's docstring begins with who may call it, and a colon."""
    rows = []
    for endpoint in ENDPOINTS:
        who, does = first_sentence(endpoint.handler.__doc__).split(": ", 1)
        rows.append((f"{endpoint.method} {endpoint.path}", who, does[0].upper() + does[1:]))
    return table(("Route", "Who", "What"), rows)


def tables():
    return {
        "server-settings": settings(Settings),
        "operations-settings": settings(OperationsSettings),
        "channel-settings": settings(SlackSettings, WebhookSettings, SmtpSettings, AppriseSettings),
        "sign-on-settings": settings(SsoSettings),
        "outbound-settings": settings(GatewaySettings, ConnectionSettings, OutboundSettings),
        "policy-keys": keys(Policy),
        "limit-keys": keys(Profile, before="read"),
        "scope-keys": keys(Profile, "read", before="approvers"),
        "approver-keys": keys(Profile, "approvers"),
        "rule-keys": keys(ToolRule),
        "price-keys": keys(Price),
        "budget-keys": keys(Budget),
        "card-reasons": reasons("CardReason"),
        "denials": reasons("DenialReason"),
        "stop-reasons": reasons("StopReason"),
        **{f"{group}-commands": commands(group) for group in (*_COMMAND_GROUPS, "database")},
        "routes": routes(),
    }


def generate():
    """Each page's text. Every table must stand exactly once."""
    left = tables()
    pages = {
        page: _REGION.sub(lambda found: found[1] + "\n".join(left.pop(found[2])) + "\n", page.read_text())
        for page in PAGES
    }
    assert not left, f"no page has a place for {', '.join(left)}"
    return pages


if __name__ == "__main__":
    for page, text in generate().items():
        page.write_text(text)
