"""Who decides for which profile."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from approvals.service.accounts.team import list_cover, list_groups
from approvals.web.door import look

pages = Blueprint("groups", __name__, url_prefix="/groups")


@pages.get("")
def index() -> ResponseReturnValue:
    return render_template("admin/groups.html", groups=look(list_groups), covers=look(list_cover))
