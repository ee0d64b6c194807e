"""Trying another policy on recorded runs."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from approvals.enforcer.codes import CARD_REASONS
from approvals.errors import Conflict, Invalid, Refusal
from approvals.service.inputs import parse_form
from approvals.service.queries.policy_page import policy_in_force
from approvals.service.replay.jobs import ReplayInput, get_replay, policy_tried, start_replay
from approvals.service.replay.report import sections, summary
from approvals.web.admin.forms import faults
from approvals.web.current import account, expire_and_read, service

pages = Blueprint("replays", __name__, url_prefix="/policy/replays")

_REASON_TITLES = {reason: title for reason, (title, _) in CARD_REASONS.items()}


@pages.get("")
def new() -> ResponseReturnValue:
    """`like` is an earlier replay, whose policy it starts from."""
    like = request.args.get("like")
    return _form(None, expire_and_read(policy_tried, like) if like else None)


@pages.post("")
def start() -> ResponseReturnValue:
    typed = {name: request.form.get(name) for name in ("policy", "profile", "days", "since", "until")}
    try:
        # The list of days always has one chosen, and a date overrides it.
        return to_replay(parse_form(ReplayInput, typed | ({"days": None} if typed["since"] else {})))
    except (Conflict, Invalid) as refusal:
        return _form(refusal, None), refusal.status


def _form(refusal: Refusal | None, tried: str | None) -> str:
    in_force = expire_and_read(policy_in_force).loaded
    return render_template("admin/replay_new.html", in_force=in_force, tried=tried, **faults(refusal))


def to_replay(given: ReplayInput) -> ResponseReturnValue:
    replay = start_replay(service(), account().person, given)
    return redirect(url_for("admin.replays.show", replay_id=replay.id), 303)


@pages.get("/<replay_id>")
def show(replay_id: str) -> ResponseReturnValue:
    replay = expire_and_read(get_replay, replay_id)
    words = {"summary": summary(replay.report), "sections": sections(replay.report)} if replay.report else {}
    return render_template("admin/replay.html", replay=replay, reason_titles=_REASON_TITLES, **words)
