"""Standing approvals, and the recipients and tools that profiles no longer ask about."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from approvals.errors import Conflict
from approvals.service.cards.standing import revoke_standing
from approvals.service.queries.standing import StandingQuery, list_standing
from approvals.service.views.standing import revoked_line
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
        flash(revoked_line(entry), "good")
    return redirect(url_for(".index"), 303)
