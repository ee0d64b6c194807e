"""The redirect to the single sign-on provider, and its callback."""

from typing import cast

from flask import Blueprint, Flask, current_app, flash, redirect, request, session, url_for
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue
from flask_login import current_user

from approvals.errors import Forbidden, NotFound, Refusal
from approvals.service.people_and_keys.identities import sign_in_by_sso
from approvals.settings import load_if_set
from approvals.web.current import service
from approvals.web.signed_in import finish_sign_in, own_path, public
from approvals.web.sso.provider import Provider
from approvals.web.sso.settings import SsoSettings

pages = Blueprint("sso", __name__, url_prefix="/sso")

_NEXT = "after_sso"
# The path to return to is kept in the cookie, which is small.
_LONGEST_PATH = 500


@pages.record_once
def _connect(state: BlueprintSetupState) -> None:
    if settings := load_if_set(SsoSettings, state.app.extensions["approvals"].context.environ):
        state.app.extensions["sso"] = Provider(cast(Flask, state.app), settings)


def provider_name() -> str | None:
    """None while single sign-on is off."""
    return _provider().settings.label if "sso" in current_app.extensions else None


def start_url() -> str:
    return _url("")


@pages.get("")
@public
def start() -> ResponseReturnValue:
    provider, next_path = _provider(), own_path(request.args.get("next"))
    session[_NEXT] = next_path if len(next_path) <= _LONGEST_PATH else None
    try:
        return provider.send_there(_url("/callback"), as_another="another" in request.args)
    except Refusal as refusal:
        return _back_to_sign_in(refusal)


@pages.get("/callback")
@public
def callback() -> ResponseReturnValue:
    """The provider redirects here with a GET, so the browser still sends our `SameSite=Lax` cookie."""
    provider = _provider()
    try:
        return finish_sign_in(service().write(sign_in_by_sso, provider.who_came_back()), session.get(_NEXT))
    except Refusal as refusal:
        return _back_to_sign_in(refusal)


def _provider() -> Provider:
    if "sso" not in current_app.extensions:
        raise NotFound("not_found", "Single sign-on is not set up here.")
    provider: Provider = current_app.extensions["sso"]
    return provider


def _url(path: str) -> str:
    """Uses the public address, so that the callback arrives at the host that has the cookie."""
    return f"{service().context.settings.public_url}{pages.url_prefix}{path}"


def _back_to_sign_in(refusal: Refusal) -> ResponseReturnValue:
    # Signing in on another tab ends this one's attempt, and makes it needless.
    if not (current_user.is_authenticated and refusal.code == "stale_sign_in"):
        flash(refusal.message, "bad")
    refused = 1 if isinstance(refusal, Forbidden) else None
    return redirect(url_for("sign_in.form", next=session.get(_NEXT), refused=refused), 303)
