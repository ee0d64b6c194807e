"""A person's own account."""

from flask import Blueprint, flash, redirect, render_template, session, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict, Invalid, Refusal, TooMany
from approvals.service.people_and_keys import api_tokens
from approvals.service.people_and_keys.sessions import sign_out_everywhere as end_sign_ins_and_tokens
from approvals.service.people_and_keys.sign_in import MIN_PASSWORD_LENGTH, PasswordChange, change_password
from approvals.service.permissions.access import live_user
from approvals.values.fields import safe_name
from approvals.web.away import change_absence
from approvals.web.current import account, expire_and_read, posted, service, write
from approvals.web.signed_in import finish_sign_in

pages = Blueprint("account", __name__, url_prefix="/account")


@pages.get("")
def show() -> ResponseReturnValue:
    return _page()


@pages.post("/password")
def password() -> ResponseReturnValue:
    try:
        change = posted(PasswordChange)
        onwards = finish_sign_in(change_password(service(), account().person, change), url_for(".show"))
    except (Invalid, TooMany) as refusal:
        return _page(refusal), refusal.status
    flash("Your password is changed. Your other sign-ins, your links and your API tokens have ended.", "good")
    return onwards


@pages.post("/away")
def away() -> ResponseReturnValue:
    try:
        change_absence(account().email)
    except Invalid as refusal:
        return _page(refusal), refusal.status
    return redirect(url_for(".show"), 303)


@pages.post("/tokens")
def create_token() -> ResponseReturnValue:
    """Shows the token in the reply to the POST, because a redirect would have to store it."""
    try:
        token = write(api_tokens.create_own_token, posted(api_tokens.NewToken))
    except (Invalid, Conflict) as refusal:
        return _page(refusal), refusal.status
    return render_template("pages/token_created.html", token=token, source=url_for(".show"))


@pages.post("/tokens/<token_id>/revoke")
def revoke_token(token_id: str) -> ResponseReturnValue:
    if token := write(api_tokens.revoke_own_token, token_id):
        flash(f"Revoked {safe_name(token.name or 'the token')}.", "good")
    else:
        flash("You no longer have that token.", "info")
    return redirect(url_for(".show"), 303)


@pages.post("/sign-out-everywhere")
def sign_out_everywhere() -> ResponseReturnValue:
    write(end_sign_ins_and_tokens)
    session.clear()
    return redirect(url_for("sign_in.form"), 303)


def _page(refusal: Refusal | None = None) -> str:
    errors = refusal.fields if refusal else {}
    return render_template(
        "pages/account.html",
        user=expire_and_read(live_user),
        tokens=expire_and_read(api_tokens.list_own_tokens),
        errors=errors,
        problem=refusal.message if refusal and not errors else None,
        min_length=MIN_PASSWORD_LENGTH,
        source=url_for(".show"),
    )
