"""The pages behind one-time links. Opening one only shows a button, since link scanners open them too."""

from flask import Blueprint, redirect, render_template, request, session
from flask.typing import ResponseReturnValue
from flask_login import current_user
from flask_wtf.csrf import CSRFError

from approvals.errors import Invalid, NotFound
from approvals.service.people_and_keys import sign_in
from approvals.service.people_and_keys.links import INVITATION, SETUP, SIGN_IN
from approvals.web.current import posted, service
from approvals.web.signed_in import STALE_SIGN_IN_FORM, finish_sign_in, own_path, public

pages = Blueprint("links", __name__)

_LINK = f"/<any({SETUP}, {INVITATION}, '{SIGN_IN}'):purpose>/<token>"


@pages.get(_LINK)
@public
def show(purpose: str, token: str) -> ResponseReturnValue:
    return _page(purpose, _email(purpose, token), {})


@pages.post(_LINK)
@public
def use(purpose: str, token: str) -> ResponseReturnValue:
    press = sign_in.Press(token, repr([*request.form.items(), session["csrf_token"]]))
    try:
        # A dead link is found here, before any password is hashed for it.
        email = _email(purpose, token)
        return finish_sign_in(_spend(purpose, press))
    except NotFound:
        return finish_sign_in(sign_in.repeat_press(service(), press))
    except Invalid as refusal:
        return _page(purpose, email, refusal.fields), refusal.status


@pages.errorhandler(CSRFError)
def _stale_form(_: CSRFError) -> ResponseReturnValue:
    """Signing in has replaced the form's token: in another tab, or by the first press of two."""
    link = request.view_args or {}
    try:
        return _page(link["purpose"], _email(**link), {}, STALE_SIGN_IN_FORM), 400
    except NotFound:
        return redirect(own_path(None) if current_user.is_authenticated else request.script_root + request.path, 303)


def _spend(purpose: str, press: sign_in.Press) -> str:
    if purpose == SETUP:
        return sign_in.create_first_admin(service(), press, posted(sign_in.FirstAdmin))
    if purpose == INVITATION:
        return sign_in.accept_invitation(service(), press, posted(sign_in.NewPassword))
    return service().write(sign_in.sign_in_with_link, press)


def _email(purpose: str, token: str) -> str | None:
    return service().read(sign_in.link_email, token, purpose)


def _page(purpose: str, email: str | None, errors: dict[str, str], problem: str | None = None) -> str:
    shown = {"purpose": purpose, "email": email, "errors": errors, "problem": problem}
    return render_template("pages/link.html", **shown, min_length=sign_in.MIN_PASSWORD_LENGTH)
