"""Inviting people, and changing what they may do."""

from typing import TypeVar

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict, Invalid, Refusal
from approvals.service.inputs import parse_form
from approvals.service.people_and_keys import people, team
from approvals.service.people_and_keys.links import invitation_link
from approvals.values.fields import split_commas
from approvals.web.admin.forms import faults
from approvals.web.away import change_absence
from approvals.web.current import account, expire_and_read, write
from approvals.web.sso import provider_name

M = TypeVar("M", bound=people.Membership)

pages = Blueprint("people", __name__, url_prefix="/people")


@pages.get("")
def index() -> ResponseReturnValue:
    everyone, sought = expire_and_read(people.list_users), request.args.get("q", "").strip()
    found = [user for user in everyone if sought.lower() in " ".join([user.email, user.role, *user.groups])]
    short = [count.name for count in expire_and_read(team.list_approver_counts) if count.is_short]
    return render_template("admin/people.html", users=found, total=len(everyone), sought=sought, short=short)


@pages.get("/new")
def new() -> ResponseReturnValue:
    return _form(None)


@pages.post("/new")
def invite() -> ResponseReturnValue:
    try:
        person = _posted(people.NewUser)
        # A password would bypass single sign-on's checks, so with single sign-on no invitation is made.
        if provider := provider_name():
            write(people.add_user, person)
            flash(f"Added {person.email}. They can now sign in with {provider}.", "good")
            return redirect(url_for(".index"), 303)
        return _link_page(person.email, write(team.invite, person))
    except (Invalid, Conflict) as refusal:
        return _form(None, refusal), refusal.status


@pages.get("/<user_id>")
def show(user_id: str) -> ResponseReturnValue:
    return _form(expire_and_read(team.get_member, user_id))


@pages.post("/<user_id>")
def change(user_id: str) -> ResponseReturnValue:
    member = expire_and_read(team.get_member, user_id)
    try:
        user = write(people.change_user, member.user.email, _posted(people.Membership), request.form.get("seen"))
    except (Invalid, Conflict) as refusal:
        if refusal.code == "changed_meanwhile":
            flash(refusal.message, "bad")
            return redirect(url_for(".show", user_id=user_id), 303)
        return _form(member, refusal), refusal.status
    flash(f"Saved {user.email}.", "good")
    stepped_down = user.email == account().email and user.role != "admin"
    return redirect(url_for("inbox.show" if stepped_down else ".index"), 303)


@pages.post("/<user_id>/away")
def away(user_id: str) -> ResponseReturnValue:
    email = _email(user_id)
    try:
        change_absence(email)
    except Invalid as refusal:
        flash(f"Nothing was changed: {refusal.message}.", "bad")
    return redirect(url_for(".show", user_id=user_id), 303)


@pages.post("/<user_id>/link")
def link(user_id: str) -> ResponseReturnValue:
    email = _email(user_id)
    return _link_page(email, write(invitation_link, email))


@pages.post("/<user_id>/revoke-tokens")
def revoke_tokens(user_id: str) -> ResponseReturnValue:
    email = _email(user_id)
    write(people.revoke_user_tokens, email)
    flash(f"{email} is signed out everywhere, and their tokens and links no longer work.", "good")
    return redirect(url_for(".show", user_id=user_id), 303)


@pages.post("/<user_id>/remove")
def remove(user_id: str) -> ResponseReturnValue:
    member = expire_and_read(team.get_member, user_id)
    try:
        write(people.remove_user, member.user.email)
    except Conflict as refusal:
        flash(refusal.message, "bad")
        return redirect(url_for(".show", user_id=user_id), 303)
    flash(f"Removed {member.user.email}.", "good")
    return redirect(url_for(".index"), 303)


def _email(user_id: str) -> str:
    return expire_and_read(team.get_member, user_id).user.email


def _posted(model: type[M]) -> M:
    typed = split_commas(request.form.get("groups", ""))
    fields = {name: request.form.get(name) for name in model.model_fields}
    return parse_form(model, fields | {"groups": [*request.form.getlist("group"), *typed]})


def _form(member: team.Member | None, refusal: Refusal | None = None) -> str:
    template = "admin/person.html" if member else "admin/invite.html"
    groups = expire_and_read(team.list_groups)
    return render_template(template, member=member, groups=groups, provider=provider_name(), **faults(refusal))


def _link_page(email: str, link: str) -> str:
    """Shows the link in the reply to the POST, because a redirect would have to store it."""
    return render_template("admin/invited.html", email=email, link=link, source=url_for(".index"))
