"""Adding, changing, checking and removing connections. A secret goes in by a form, and is in no page."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from approvals.connections.check import check_connection
from approvals.errors import Conflict, Invalid, Refusal
from approvals.service.connections import manage
from approvals.service.connections.inputs import OPTIONS, NewConnection
from approvals.service.connections.secret_text import read_secret
from approvals.service.inputs import invalid, parse_form
from approvals.service.queries.policy_page import policy_in_force
from approvals.web.admin.forms import faults
from approvals.web.current import account, expire_and_read, service, write

pages = Blueprint("connections", __name__, url_prefix="/connections")

# The field that holds each kind's address.
_ADDRESSES = {"http": "url", "ssh": "ssh", "mcp": "mcp", "openai": "openai", "anthropic": "anthropic"}


@pages.get("")
def index() -> ResponseReturnValue:
    return _page("connections", connections=expire_and_read(manage.list_connections))


# Not /new, which a connection may be named.
@pages.get("/-/new")
def new() -> ResponseReturnValue:
    return _form(_asked_kind())


@pages.post("/-/new")
def add() -> ResponseReturnValue:
    kind = _asked_kind()
    try:
        connection = _typed(kind, request.form.get("name"))
        write(manage.add_connection, connection, read_secret(connection.target.auth, request.form.get("secret", "")))
    except (Invalid, Conflict) as refusal:
        return _form(kind, refusal=refusal), refusal.status
    flash(f"Added {connection.name}. Check it, to see that it works.", "good")
    return redirect(url_for(".show", name=connection.name), 303)


@pages.get("/<name>")
def show(name: str) -> ResponseReturnValue:
    return _page("connection", connection=expire_and_read(manage.get_connection, name))


@pages.get("/<name>/change")
def edit(name: str) -> ResponseReturnValue:
    stored = expire_and_read(manage.get_connection, name)
    return _form(stored.target.kind, stored)


@pages.post("/<name>/change")
def change(name: str) -> ResponseReturnValue:
    stored, secret = expire_and_read(manage.get_connection, name), request.form.get("secret", "")
    try:
        changed = _typed(stored.target.kind, stored.name)
        write(manage.change_connection, changed, read_secret(changed.target.auth, secret) if secret.strip() else None)
    except Invalid as refusal:
        return _form(stored.target.kind, stored, refusal), refusal.status
    flash("Saved. The next call uses it.", "good")
    return redirect(url_for(".show", name=stored.name), 303)


@pages.post("/<name>/check")
def check(name: str) -> ResponseReturnValue:
    name = expire_and_read(manage.get_connection, name).name
    try:
        flash(check_connection(service(), account().person, name, request.form.get("path", "")), "good")
    except Refusal as fault:
        flash(fault.message, "bad")
    return redirect(url_for(".show", name=name), 303)


@pages.post("/<name>/remove")
def remove(name: str) -> ResponseReturnValue:
    write(manage.remove_connection, name)
    flash("Removed the connection and its secret.", "good")
    return redirect(url_for(".index"), 303)


def _asked_kind() -> str:
    return kind if (kind := request.args.get("kind", "")) in _ADDRESSES else "http"


def _typed(kind: str, name: str | None) -> NewConnection:
    """A browser also sends the inputs that are hidden, for the ways of signing in that were not chosen."""
    form, address = request.form, _ADDRESSES[kind]
    auth = "key" if kind == "ssh" else form.get("auth", "")
    typed = {option: form.get(option) for option, (way, _) in OPTIONS.items() if way == auth}
    needed = [address, *(option for option in typed if OPTIONS[option][1]), *["header"] * (auth == "header")]
    if missing := [field for field in needed if not form.get(field, "").strip()]:
        raise invalid(dict.fromkeys(missing, "is required"))
    typed |= {"name": name, address: form[address], "environment": form.get("environment")}
    typed["deployments"] = form.get("deployments")
    if kind != "ssh":
        typed["auth"] = f"header:{form['header']}" if auth == "header" else auth
    try:
        return parse_form(NewConnection, typed)
    except Invalid as refusal:
        if refusal.fields.pop("auth", None):
            refusal.fields["header"] = "must be the name of a header for a key, such as X-Api-Key"
        raise


def _page(name: str, **values: object) -> str:
    profiles = manage.profiles_by_connection(expire_and_read(policy_in_force).loaded.policy)
    url = service().context.settings.public_url
    return render_template(f"admin/{name}.html", profiles=profiles, public_url=url, **values)


def _form(kind: str, stored: manage.ConnectionView | None = None, refusal: Refusal | None = None) -> str:
    # After a refusal the browser's address becomes `source`, and the form posts there.
    source = url_for(".edit", name=stored.name) if stored else url_for(".new", kind=kind)
    return _page("connection_form", kind=kind, stored=stored, **faults(refusal) | {"source": source})
