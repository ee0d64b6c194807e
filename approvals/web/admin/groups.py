"""Who decides for which profile."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from approvals.service.people_and_keys.team import list_approver_counts, list_groups
from approvals.web.current import expire_and_read

pages = Blueprint("groups", __name__, url_prefix="/groups")


@pages.get("")
def index() -> ResponseReturnValue:
    return render_template(
        "admin/groups.html", groups=expire_and_read(list_groups), counts=expire_and_read(list_approver_counts)
    )
