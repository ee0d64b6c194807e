"""The policy in force. It is edited in its file, where changes can be reviewed, and never here."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from approvals.enforcer.warnings import policy_warnings
from approvals.service.pages.policy import policy_in_force
from approvals.web.door import look

pages = Blueprint("policy", __name__, url_prefix="/policy")


@pages.get("")
def index() -> ResponseReturnValue:
    policy = look(policy_in_force)
    return render_template("admin/policy.html", policy=policy, warnings=policy_warnings(policy.loaded.policy))
