"""Standing approvals, and the recipients and tools that profiles no longer ask about."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict
from approvals.service.cards.standing import revoke_standing
from approvals.service.queries.standing import StandingQuery, list_standing
from approvals.values.fields import safe_name
from approvals.web.current import asked, expire_and_read, write

pages = Blueprint("standing", __name__, url_prefix="/remembered")


@pages.get("")
def index() -> ResponseReturnValue:
    search = asked(StandingQuery)
    return render_template("pages/standing.html", search=search, page=expire_and_read(list_standing, search))


@pages.post("/<remembered_id>/revoke")
def revoke(remembered_id: str) -> ResponseReturnValue:
    try:
        entry = write(revoke_standing, remembered_id)
    except Conflict as ended:
        flash(ended.message, "info")
    else:
        flash(f"The profile {entry.profile} will ask about {safe_name(entry.value)} again.", "good")
    return redirect(url_for(".index"), 303)
