"""Writes the manual's reference tables from the code: `make docs`.

A line `<!-- generated: NAME -->` on a page is followed by the table of that name, up to the next blank line.
"""

import json
import re
from itertools import groupby

from approvals.notifiers.settings import AppriseSettings, SlackSettings, SmtpSettings, WebhookSettings

from approvals.connections.settings import ConnectionSettings
from approvals.gateway.settings import GatewaySettings
from approvals.relay.outbound import OutboundSettings
from approvals.settings import OperationsSettings, Settings
from approvals.values.durations import parse_duration, show_duration
from approvals.web.sso.settings import SsoSettings
from tests.docs_examples import ROOT

PAGES = [ROOT / "docs" / f"{name}.md" for name in ("settings",)]
_REGION = re.compile(r"^(<!-- generated: (\S+) -->\n)(?:.+\n)*", re.MULTILINE)


def table(heads, rows):
    """Neighbours that differ only in their first cell share a row."""
    shared = [
        (", ".join(f"`{row[0]}`" for row in alike), *rest) for rest, alike in groupby(rows, key=lambda row: row[1:])
    ]
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (heads, *shared)]
    return [lines[0], "|---" * len(heads) + "|", *lines[1:]]


def field_row(name, field, write):
    """A default that cannot be written as a value is for the description to explain."""
    assert field.description, f"{name} needs a docstring"
    meaning = " ".join(field.description.split())
    if field.is_required():
        return name, "required", meaning
    default = field.get_default(call_default_factory=True)
    default = getattr(default, "patterns", default)
    if default is not None and any(getattr(check, "func", None) is parse_duration for check in field.metadata):
        default = show_duration(default)
    is_plain = isinstance(default, int) or (default and isinstance(default, str | list | tuple))
    return name, f"`{write(default)}`" if is_plain and "By default" not in meaning else "", meaning


def settings(*groups):
    rows = [
        field_row(variable, group.model_fields[name], lambda value: json.dumps(value).strip('"'))
        for group in groups
        for name, variable in group.variables().items()
    ]
    return table(("Variable", "Default", "Meaning"), rows)


def tables():
    return {
        "server-settings": settings(Settings),
        "operations-settings": settings(OperationsSettings),
        "channel-settings": settings(SlackSettings, WebhookSettings, SmtpSettings, AppriseSettings),
        "sign-on-settings": settings(SsoSettings),
        "outbound-settings": settings(GatewaySettings, ConnectionSettings, OutboundSettings),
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
