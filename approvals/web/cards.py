"""One card, and a person's answer to it."""

from collections.abc import Callable

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict, Forbidden, Invalid, Refusal
from approvals.service.cards.answer import approve_card, deny_card
from approvals.service.cards.top_up import Addition, top_up_shown
from approvals.service.edits.approve import approve_changes
from approvals.service.edits.draft import ApprovalWithChanges, fields_to_edit
from approvals.service.inputs import Approval, Denial, Standing, invalid, parse_form
from approvals.service.notifications.deliveries import retry_card_deliveries
from approvals.service.queries.card_page import card_page
from approvals.service.views.accounts import use_line
from approvals.service.views.cards import CardView
from approvals.service.views.edits import edit_fields, faults_by_field, names_another_amount, typed_changes
from approvals.service.views.wording import unapproved_edit_line
from approvals.web.arguments import lay_out_arguments
from approvals.web.current import account, expire_and_read, is_live_refresh, posted, service, write

pages = Blueprint("cards", __name__, url_prefix="/cards/<card_id>")


@pages.get("")
def show(card_id: str) -> ResponseReturnValue:
    return _page(card_id, None, request.args.get("answer"))


@pages.post("/approve")
def approve(card_id: str) -> ResponseReturnValue:
    if (comment := request.form.get("comment")) and "in_full" not in request.form:
        page = expire_and_read(card_page, card_id, with_arguments=False)
        if page.card.can_edit and page.speaks_for_the_profile and _reads_as_an_edit(page.card, comment):
            return _page(card_id, None, "edit", in_doubt=True)
    return _attempt(card_id, lambda: write(approve_card, card_id, _approval()))


def _reads_as_an_edit(card: CardView, comment: str) -> bool:
    """Someone who adds budget, or who is seconding an edit, may well name another amount."""
    return not (request.form.get("add_usd") or card.edited_by) and names_another_amount(card.action, comment[:2000])


@pages.post("/edit")
def edit(card_id: str) -> ResponseReturnValue:
    def change() -> CardView:
        changes = typed_changes(expire_and_read(fields_to_edit, card_id), request.form)
        approval = parse_form(ApprovalWithChanges, {"arguments": changes, "comment": request.form.get("comment")})
        edited = approve_changes(service(), account().person, card_id, approval)
        if line := unapproved_edit_line(edited, had_comment=bool(approval.comment)):
            flash(line, "warn")
        return edited

    return _attempt(card_id, change, "edit")


@pages.post("/standing")
def give_standing(card_id: str) -> ResponseReturnValue:
    def give() -> CardView:
        terms = parse_form(Standing, {name: request.form.get(name) for name in ("for", "max_uses", "max_usd")})
        return write(
            approve_card, card_id, parse_form(Approval, {"standing": terms, "comment": request.form.get("comment")})
        )

    return _attempt(card_id, give, "standing")


@pages.post("/top-up")
def top_up(card_id: str) -> ResponseReturnValue:
    def add() -> None:
        account = write(top_up_shown, request.form.get("account", ""), posted(Addition), card_id)
        too_little = " That is still too little for this action." * (account.card_id == card_id)
        flash(f"Topped up. The budget has now used {use_line(account)}.{too_little}", "warn" if too_little else "good")

    return _attempt(card_id, add)


@pages.post("/deny")
def deny(card_id: str) -> ResponseReturnValue:
    return _attempt(card_id, lambda: write(deny_card, card_id, posted(Denial)))


@pages.post("/retry")
def retry(card_id: str) -> ResponseReturnValue:
    retried = write(retry_card_deliveries, card_id)
    flash("Its notifications are being sent again." if retried else "There was nothing left to send again.", "info")
    return _back_to(card_id)


def _attempt(card_id: str, answer: Callable[[], CardView | None], form: str | None = None) -> ResponseReturnValue:
    """A refused answer shows the card again, with the reason and with what the person typed."""
    try:
        answered = answer()
    except (Conflict, Forbidden, Invalid) as refusal:
        return _page(card_id, refusal, form), refusal.status
    if answered and answered.id != card_id:
        # A redirect would keep the form's #answer, and open a card that has not been read at its buttons.
        return redirect(url_for(".show", card_id=answered.id, _anchor="top"), 303)
    return _back_to(card_id)


def _approval() -> Approval:
    typed = {name: request.form.get(name) for name in ("comment", "add_usd", "add_tokens")}
    if "once" in request.form:
        typed |= {"add_usd": None, "add_tokens": None}
    approval = parse_form(Approval, {**typed, "remember": "remember" in request.form})
    if "adding" in request.form and not (approval.add_usd or approval.add_tokens):
        raise invalid({"add_usd": "must be more than zero. To add nothing, press Approve"})
    return approval


def _back_to(card_id: str) -> ResponseReturnValue:
    return redirect(url_for(".show", card_id=card_id), 303)


def _page(card_id: str, refusal: Refusal | None, form: str | None, *, in_doubt: bool = False) -> str:
    """`form` is `edit` or `standing`, to show in place of the usual answers."""
    # Arguments never change and can be large, so a live refresh goes without them.
    page = expire_and_read(card_page, card_id, with_arguments=not is_live_refresh())
    card, faults = page.card, refusal.fields if refusal else {}
    offered = {"edit": card.can_edit, "standing": card.standing_scope and not (page.has_approved or page.needs_admin)}
    offers = [name for name in offered if offered[name] and page.speaks_for_the_profile]
    form = form if form in offers else None
    fields = edit_fields(card.action) if form == "edit" else []
    return render_template(
        "pages/card.html",
        page=page,
        card=page.card,
        arguments=lay_out_arguments(page.card),
        refusal=refusal,
        errors={name.removeprefix("standing."): fault for name, fault in faults_by_field(fields, faults).items()},
        source=url_for(".show", card_id=card_id, answer=form),
        form=form,
        offers=offers,
        fields=fields,
        in_doubt=in_doubt,
    )
