"""The app's manifest."""

import json

from approvals.resources import CONFIG

from .blocks import Json

PATH = "/slack/events"


def slack_manifest(public_url: str | None = None) -> Json:
    """For Socket Mode, or for signed HTTP when Slack is to reach the server at `public_url`."""
    manifest: Json = json.loads((CONFIG / "slack-manifest.json").read_text(encoding="utf-8"))
    if public_url:
        manifest["settings"]["socket_mode_enabled"] = False
        manifest["settings"]["interactivity"]["request_url"] = public_url + PATH
        manifest["features"]["slash_commands"][0]["url"] = public_url + PATH
    return manifest
