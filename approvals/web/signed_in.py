"""Who is signed in. Every page needs somebody, unless it is marked `public`."""

import asyncio
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import PurePosixPath
from typing import TypeVar

from flask import Flask, current_app, flash, redirect, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask_login import LoginManager, UserMixin, current_user, login_user
from flask_wtf.csrf import generate_csrf
from itsdangerous import URLSafeTimedSerializer
from starlette.requests import Request
from werkzeug import Response
from werkzeug.test import create_environ

from approvals.service.people_and_keys.guesses import browser_mark
from approvals.service.people_and_keys.sessions import SESSION_LIFETIME_MS, Account, session_account
from approvals.service.service import Service
from approvals.web.current import service
from approvals.web.known_browser import add_mark

V = TypeVar("V", bound=Callable[..., object])

# Browsers read a backslash as a slash and drop control characters, so either could lead to another host.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
_ORIGIN = re.compile(r"^https?://[^/]*")
_PUBLIC = "is_public"

STALE_SIGN_IN_FORM = "This page was out of date, or cookies are off. Try again."


class _Visitor(UserMixin):  # type: ignore[misc]
    """Flask-Login keeps `id` in the cookie. Here that is the session's token, which the server can revoke."""

    def __init__(self, token: str, account: Account) -> None:
        self.id = token
        self.account = account


class _Cookies(SecureCookieSessionInterface):
    def get_signing_serializer(self, app: Flask) -> URLSafeTimedSerializer | None:
        """The secret can be rotated while the server runs."""
        app.secret_key = app.extensions["approvals"].context.keyring.derive("cookies")
        return super().get_signing_serializer(app)


def install(app: Flask) -> None:
    installation: Service = app.extensions["approvals"]
    keyring, secure = installation.context.keyring, installation.context.settings.public_url.startswith("https:")
    # Cookies ignore the port, so two servers on one host must not share a name.
    name = f"approvals-{keyring.digest('cookie name')[:8]}"
    app.config.update(
        SESSION_COOKIE_NAME=f"__Host-{name}" if secure else name,
        SESSION_COOKIE_SECURE=secure,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(milliseconds=SESSION_LIFETIME_MS),
        # Session protection ties a session to an IP address, and a phone's address keeps changing.
        SESSION_PROTECTION=None,
    )
    app.session_interface = _Cookies()
    LoginManager(app).user_loader(_visitor)

    @app.before_request
    def require_sign_in() -> Response | None:
        view = app.view_functions.get(request.endpoint or "")
        is_open = view is None or request.endpoint == "static" or getattr(view, _PUBLIC, False)
        return None if is_open or current_user.is_authenticated else to_sign_in()


def public(view: V) -> V:
    setattr(view, _PUBLIC, True)
    return view


def finish_sign_in(token: str, next_path: str | None = None) -> Response:
    """Puts a new session in the cookie, and goes on to `next_path` if that is one of our pages."""
    session.clear()
    session.permanent = True
    onwards = redirect(own_path(next_path), 303)
    if visitor := _visitor(token):
        login_user(visitor)
        add_mark(onwards, service().read(browser_mark, visitor.account.person.user_id))
    # The CSRF token is made now, or two tabs that load together would each make a different one.
    generate_csrf()
    return onwards


def own_path(path: str | None) -> str:
    return _nearest_page(path) if path and _OWN_PATH.fullmatch(path) else f"{request.script_root}/"


def _nearest_page(path: str) -> str:
    """A refused form leaves the browser at an address that takes only a POST. Its page is the nearest one above."""
    routes, inner = current_app.url_map.bind(""), path.partition("?")[0].removeprefix(request.script_root)
    if routes.test(inner, "GET") or not routes.test(inner, "POST"):
        return path
    above = (str(parent) for parent in PurePosixPath(inner).parents)
    return request.script_root + next(parent for parent in above if routes.test(parent, "GET"))


def to_sign_in() -> Response:
    """After signing in, the person returns to the page that they asked for or posted from."""
    if request.method == "POST" and request.endpoint != "sign_in.sign_out":
        flash("Your sign-in had ended, so nothing was done. Sign in, and send it again.", "warn")
    asked_for = request.script_root + request.full_path.removesuffix("?")
    wanted = own_path(_ORIGIN.sub("", request.referrer or "") if request.method == "POST" else asked_for)
    return redirect(url_for("sign_in.form", next=None if wanted == own_path(None) else wanted), 303)


async def session_token(app: Flask, asking: Request) -> str:
    """For the routes that run on the event loop, outside Flask. It is empty if nobody is signed in."""

    def from_cookie() -> str:
        with app.request_context(create_environ(headers={"Cookie": asking.headers.get("cookie", "")})):
            return current_user.get_id() or ""

    return await asyncio.to_thread(from_cookie)  # Loading the visitor reads the database.


def _visitor(token: str) -> _Visitor | None:
    account = service().read(session_account, token)
    return _Visitor(token, account) if account else None
