"""The audit page: searching the log."""

from collections.abc import Iterator

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from approvals.audit.records import Details
from approvals.errors import Invalid
from approvals.service.auditing.search import EventQuery, search_events, summarise_log
from approvals.values.money import show_usd
from approvals.web.current import asked, expire_and_read

pages = Blueprint("audit", __name__)

_PAYOUTS = ("need.payout.amount", "charge.payout", "added_payout")
_MONEY = (
    *_PAYOUTS,
    "need.cost.amount",
    "need.cost.shortfall",
    "need.cost.on_top",
    "need.payout.on_top",
    "charge.cost",
    "added_cost",
)


@pages.get("/audit")
def index() -> ResponseReturnValue:
    log = expire_and_read(summarise_log)
    try:
        page = expire_and_read(search_events, asked(EventQuery))
    except Invalid as invalid:
        return render_template("pages/audit.html", log=log, page=None, errors=invalid.fields), 422
    return render_template("pages/audit.html", log=log, page=page, errors={}, flat=_flat)


def _flat(details: Details | None) -> dict[str, str]:
    return dict(_leaves(details or {}, ""))


def _is_empty_field(path: str, value: object) -> bool:
    """Needs, charges and approvals have every field. A cost of zero is kept, since it is not an unknown one."""
    return (
        path.startswith(("need.", "charge.", "added_"))
        and not value
        and path not in ("need.cost.amount", "charge.cost")
    )


def _leaves(details: Details, prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in details.items():
        path = prefix + name
        if value is None and path in _PAYOUTS:
            yield path, "unknown"
        elif _is_empty_field(path, value):
            continue
        elif isinstance(value, dict) and path != "reasons":
            yield from _leaves(value, f"{path}.")
        elif isinstance(value, list | dict):
            yield path, ", ".join(map(str, value))
        elif isinstance(value, bool):
            yield path, "yes" if value else "no"
        elif value is not None:
            yield path, show_usd(value) if path in _MONEY else str(value)
