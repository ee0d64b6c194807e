"""The admin pages. The service refuses anyone but an admin in every query and verb behind them."""

from flask import Blueprint, redirect, url_for
from flask.typing import ResponseReturnValue

from approvals.web.admin import channels, connections, groups, keys, people, policy, replays

pages = Blueprint("admin", __name__, url_prefix="/admin")
for _part in (people, groups, keys, connections, policy, replays, channels):
    pages.register_blueprint(_part.pages)


@pages.get("")
def index() -> ResponseReturnValue:
    return redirect(url_for(".people.index"))
