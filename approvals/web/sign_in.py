"""Signing in with a password, and out."""

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from flask_wtf.csrf import CSRFError

from approvals.errors import TooMany, Unauthenticated
from approvals.service.people_and_keys.links import has_unused_sign_in_link, needs_setup
from approvals.service.people_and_keys.sessions import end_session
from approvals.service.people_and_keys.sign_in import sign_in_with_password
from approvals.web import sso
from approvals.web.current import account, service
from approvals.web.known_browser import this_browser
from approvals.web.signed_in import STALE_SIGN_IN_FORM, finish_sign_in, own_path, public

pages = Blueprint("sign_in", __name__)


@pages.get("/sign-in")
@public
def form() -> ResponseReturnValue:
    return redirect(_next_path()) if current_user.is_authenticated else _page()


@pages.post("/sign-in")
@public
def submit() -> ResponseReturnValue:
    email, password = request.form.get("email", ""), request.form.get("password", "")
    try:
        return finish_sign_in(sign_in_with_password(service(), this_browser(), email, password), _next_path())
    except (Unauthenticated, TooMany) as refusal:
        return _page(refusal.message), refusal.status


@pages.errorhandler(CSRFError)
def _stale_form(_: CSRFError) -> ResponseReturnValue:
    """Signing in or out in another tab has replaced the token in this one's form."""
    if not current_user.is_authenticated:
        return _page(STALE_SIGN_IN_FORM), 400
    flash(f"You are signed in as {account().email}, from another tab.", "info")
    return redirect(_next_path(), 303)


@pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    service().write(end_session, current_user.id)
    session.clear()
    return redirect(url_for(".form"), 303)


def _next_path() -> str:
    return own_path(request.args.get("next"))


def _page(problem: str | None = None) -> str:
    is_new = service().read(needs_setup)
    return render_template(
        "pages/sign_in.html",
        problem=problem,
        next_path=_next_path(),
        needs_setup=is_new,
        has_link=is_new and service().read(has_unused_sign_in_link),
        sso_name=sso.provider_name(),
        sso_url=sso.start_url(),
        sso_refused="refused" in request.args,
    )
