"""How each notification channel is doing."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from approvals.service.notifying.channels import channel_health
from approvals.service.notifying.deliveries import retry_channel
from approvals.web.door import look, write

pages = Blueprint("channels", __name__, url_prefix="/channels")


@pages.get("")
def index() -> ResponseReturnValue:
    return render_template("admin/channels.html", health={channel.name: channel for channel in look(channel_health)})


@pages.post("/<name>/retry")
def retry(name: str) -> ResponseReturnValue:
    count = write(retry_channel, name)
    flash(f"Sending {count:,} again." if count else "Nothing was left to retry.", "good")
    return redirect(url_for(".index"), 303)
