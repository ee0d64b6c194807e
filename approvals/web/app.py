"""The Flask app behind the pages."""

from flask import Flask

from approvals.resources import TEMPLATES
from approvals.service.service import Service
from approvals.web import (
    account,
    admin,
    audit,
    budgets,
    cards,
    decisions,
    errors,
    formats,
    inbox,
    insights,
    links,
    protection,
    runs,
    sign_in,
    signed_in,
    slack_link,
    sso,
    standing,
)

BLUEPRINTS = (
    sign_in.pages,
    links.pages,
    sso.pages,
    account.pages,
    slack_link.pages,
    insights.pages,
    admin.pages,
    inbox.pages,
    cards.pages,
    runs.pages,
    budgets.pages,
    decisions.pages,
    standing.pages,
    audit.pages,
)


def create_app(service: Service) -> Flask:
    app = Flask(__name__, template_folder=TEMPLATES, static_folder=TEMPLATES / "static")
    app.extensions["approvals"] = service
    # Signing in is checked before the CSRF token, so that a lapsed session leads to the sign-in page.
    for part in (formats, signed_in, protection, errors):
        part.install(app)
    for blueprint in BLUEPRINTS:
        app.register_blueprint(blueprint)
    return app
