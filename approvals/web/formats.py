"""What every template can use."""

import hashlib
from datetime import datetime
from decimal import Decimal
from functools import cache
from urllib.parse import urlencode

import msgspec
from flask import Flask, request, url_for
from jinja2 import StrictUndefined

from approvals.clock import to_datetime
from approvals.enforcer import codes
from approvals.resources import TEMPLATES
from approvals.service.grants.handoff_text import failure_advice
from approvals.service.notifications.deciders import is_away
from approvals.service.permissions.approvers import groups_in_words
from approvals.service.permissions.visibility import profiles_to_choose_from
from approvals.service.queries.card_search import count_pending
from approvals.service.views import accounts, standing, wording
from approvals.service.views.runs import Spend
from approvals.values import text
from approvals.values.durations import rough_duration
from approvals.values.money import rounded_usd, show_usd, to_nanos
from approvals.values.periods import period_words
from approvals.values.text import visible, visible_line, visible_prose
from approvals.web.current import account, is_live_refresh, service

# time.js writes the same forms in the reader's zone.
_TIME_STYLES = {
    "date": "{0.day} {0:%b %Y}",
    "minute": "{0.day} {0:%b %Y, %H:%M} UTC",
    "second": "{0.day} {0:%b %Y, %H:%M:%S}",
    "clock": "{0:%H:%M:%S} UTC",
}


def install(app: Flask) -> None:
    jinja = app.jinja_env
    jinja.finalize, jinja.undefined = _inert, StrictUndefined
    jinja.trim_blocks = jinja.lstrip_blocks = True
    jinja.filters.update(
        dollars=wording.dollars,
        usd=show_usd,
        exact_dollars=lambda amount: show_usd(to_nanos(Decimal(amount))),
        period=period_words,
        rounded_usd=rounded_usd,
        number="{:,}".format,
        duration=rough_duration,
        moment=_moment,
        utc=_utc,
        line=visible_line,
        exact=visible,
        shorten=text.shorten,
        words=lambda code: code.replace("_", " "),
    )
    jinja.globals.update(
        codes=codes,
        counted=text.counted,
        groups_in_words=groups_in_words,
        wording=wording,
        standing=standing,
        account_words=accounts,
        asset=_asset,
        is_live_refresh=is_live_refresh,
        confirmed=_confirmed,
        failure_advice=failure_advice,
        url_with=url_with,
        version=_version,
        profile_options=lambda: (
            {"": "Any profile"} | {name: name for name in service().read(profiles_to_choose_from, account().person)}
        ),
        now=lambda: to_datetime(service().clock.now_ms()),
        is_away=lambda user: is_away(user, service().clock.now_ms()),
        pending_count=lambda: service().read(count_pending, account().person),
    )


def _inert(value: object) -> object:
    """Hidden characters are spelled out in everything that a template prints, so no page can forget to."""
    return visible_prose(value.replace("\r\n", "\n")) if type(value) is str else value


def _confirmed(spend: Spend) -> str:
    return wording.dollars(Decimal(spend.settled_usd) - Decimal(spend.estimated_usd))


def _moment(value: datetime | int) -> datetime:
    return value if isinstance(value, datetime) else to_datetime(value)


def _utc(value: datetime | int, style: str) -> str:
    return _TIME_STYLES[style].format(_moment(value))


def url_with(path: str | None = None, /, **changes: object) -> str:
    """This page's parameters with some changed, back on the first page, here or at `path`. None takes one away."""
    parameters = {**request.args.to_dict(), "cursor": None, **changes}
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return (path or request.script_root + request.path) + (f"?{query}" if query else "")


def _version(*views: object) -> str:
    """For `data-live`: it changes when any of the views does."""
    return hashlib.sha256(msgspec.json.encode(views)).hexdigest()[:16]


def _asset(name: str) -> str:
    return url_for("static", filename=name, v=_fingerprint(name))


@cache
def _fingerprint(name: str) -> str:
    return hashlib.sha256((TEMPLATES / "static" / name).read_bytes()).hexdigest()[:10]
