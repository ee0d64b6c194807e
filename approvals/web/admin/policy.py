"""The policy in force. It is edited in its file, where changes can be reviewed, and never here."""

from flask import Blueprint, Response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from approvals.enforcer.policy.warnings import policy_warnings
from approvals.service.connections.manage import missing_connection_warnings
from approvals.service.inputs import parse_form
from approvals.service.insights.suggest import SuggestionQuery, suggest_policy
from approvals.service.queries.policy_history import policy_history, policy_text
from approvals.service.queries.policy_page import policy_in_force
from approvals.service.replay.jobs import ReplayInput
from approvals.web.admin.replays import to_replay
from approvals.web.current import expire_and_read

_MOST_VERSIONS = 200

pages = Blueprint("policy", __name__, url_prefix="/policy")


@pages.get("")
def index() -> ResponseReturnValue:
    policy = expire_and_read(policy_in_force)
    missing = expire_and_read(missing_connection_warnings, policy.loaded.policy)
    return render_template("admin/policy.html", policy=policy, warnings=policy_warnings(policy.loaded.policy) + missing)


@pages.get("/versions")
def versions() -> ResponseReturnValue:
    """With `version`, the text of that one."""
    shown = request.args.get("version")
    text = expire_and_read(policy_text, shown) if shown else None
    changes = [] if shown else expire_and_read(policy_history, _MOST_VERSIONS)
    return render_template("admin/policy_versions.html", changes=changes, most=_MOST_VERSIONS, shown=shown, text=text)


@pages.get("/suggestions")
def suggestions() -> ResponseReturnValue:
    """With `download`, the draft itself, with just the suggestions that were ticked."""
    if "download" not in request.args:
        query = parse_form(SuggestionQuery, _window(request.args))
        return render_template("admin/suggestions.html", query=query, draft=expire_and_read(suggest_policy, query))
    headers = {"Content-Disposition": 'attachment; filename="draft.toml"'}
    return Response(_draft(request.args), mimetype="application/toml", headers=headers)


@pages.post("/suggestions")
def replay_suggestions() -> ResponseReturnValue:
    """On the runs that the draft was drawn from."""
    return to_replay(parse_form(ReplayInput, _window(request.form) | {"policy": _draft(request.form)}))


def _window(typed: MultiDict[str, str]) -> dict[str, str | None]:
    return {name: typed.get(name) for name in ("days", "profile")}


def _draft(typed: MultiDict[str, str]) -> str:
    ticked = typed.getlist("take")
    unticked = [change_id for change_id in typed.getlist("tightens") if change_id not in ticked]
    query = parse_form(SuggestionQuery, _window(typed) | {"take": ",".join(ticked), "skip": ",".join(unticked)})
    return expire_and_read(suggest_policy, query).toml
