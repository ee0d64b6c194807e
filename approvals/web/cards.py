"""One card, and a person's answer to it."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict, Forbidden, Invalid, Refusal
from approvals.service.card_page import card_page
from approvals.service.decide import approve_card, deny_card
from approvals.service.deliveries import retry_card_deliveries
from approvals.service.inputs import Approval, Denial, invalid, parse_form
from approvals.web.arguments import lay_out_arguments
from approvals.web.door import look, posted, write

pages = Blueprint("cards", __name__, url_prefix="/cards/<card_id>")


@pages.get("")
def show(card_id: str) -> ResponseReturnValue:
    return _page(card_id, None)


@pages.post("/approve")
def approve(card_id: str) -> ResponseReturnValue:
    write(approve_card, card_id, _approval())
    return _back_to(card_id)


@pages.post("/deny")
def deny(card_id: str) -> ResponseReturnValue:
    write(deny_card, card_id, posted(Denial))
    return _back_to(card_id)


@pages.post("/retry")
def retry(card_id: str) -> ResponseReturnValue:
    retried = write(retry_card_deliveries, card_id)
    flash("Its notifications are being sent again." if retried else "There was nothing left to send again.", "info")
    return _back_to(card_id)


@pages.errorhandler(Conflict)
@pages.errorhandler(Forbidden)
@pages.errorhandler(Invalid)
def _explain(refusal: Refusal) -> ResponseReturnValue:
    """The card again, as it now stands, with why the answer did not count and with what was typed."""
    return _page((request.view_args or {})["card_id"], refusal), refusal.status


def _approval() -> Approval:
    typed = {name: request.form.get(name) for name in Approval.model_fields}
    approval = parse_form(Approval, {**typed, "remember": "remember" in request.form})
    if "adding" in request.form and not (approval.add_usd or approval.add_tokens):
        raise invalid({"add_usd": "must be more than zero. To add nothing, press Approve"})
    return approval


def _back_to(card_id: str) -> ResponseReturnValue:
    return redirect(url_for(".show", card_id=card_id), 303)


def _page(card_id: str, refusal: Refusal | None) -> str:
    page = look(card_page, card_id)
    return render_template(
        "pages/card.html",
        page=page,
        card=page.card,
        arguments=lay_out_arguments(page.card),
        refusal=refusal,
        errors=refusal.fields if refusal else {},
        source=url_for(".show", card_id=card_id),
    )
