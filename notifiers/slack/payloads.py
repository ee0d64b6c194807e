"""The types of the parts of an interaction that reach the database or go back to Slack. The rest is left alone."""

from typing import TypedDict


class _Part(TypedDict, total=False):
    id: str
    action_id: str
    value: str
    private_metadata: str
    channel_id: str
    message_ts: str
    thread_ts: str


class Payload(TypedDict, total=False):
    user: _Part
    actions: list[_Part]
    view: _Part
    container: _Part
    message: _Part
    trigger_id: str
    response_url: str
    user_id: str
