"""Block Kit's pieces. Text from an agent or a person goes only into `literal` and `plain`, which take no markup."""

import json
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

Json = dict[str, Any]


def size(value: object) -> int:
    """The size by Slack's strictest count: the UTF-16 units of the JSON."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-16-le")) // 2


def fit(text: str, room: int) -> str:
    """Shortened to `room`, and marked if it was."""
    if size(text[:room]) <= room:
        return text
    fitting = bisect_right(range(room), room - 1, key=lambda length: size(text[:length]))
    return text[: fitting - 1] + "…"


def plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def literal(text: str, *, bold: bool = False) -> Json:
    return {"type": "text", "text": text, **({"style": {"bold": True}} if bold else {})}


def inline_code(text: str) -> Json:
    return literal(text) | {"style": {"code": True}}


def header(text: str, shown_id: str) -> Json:
    """A press sends its message back to us, and `shown_id` then tells which card or run that shows."""
    return {"type": "header", "block_id": shown_id, "text": plain(fit(text, 150))}


def notice(text: str) -> Json:
    return {"type": "section", "text": plain(fit(text, 3000))}


def rich(*parts: Json) -> Json:
    return {"type": "rich_text", "elements": list(parts)}


def paragraph(*elements: Json) -> Json:
    return {"type": "rich_text_section", "elements": list(elements)}


def code(text: str) -> Json:
    return {"type": "rich_text_preformatted", "elements": [literal(text)]}


def labelled(facts: Mapping[str, str], room: int) -> Json:
    """A line for each fact, whose value gets `room`."""
    elements = []
    for label, value in facts.items():
        elements += [literal(f"{label}: ", bold=True), literal(f"{fit(value, room)}\n")]
    return paragraph(*elements)


def markup(text: str) -> Json:
    """Slack interprets this text, so it must never hold an agent's or a person's words."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def footer(*parts: str) -> Json:
    return {"type": "context", "elements": [markup(" · ".join(parts))]}


def link(url: str, label: str) -> str:
    return f"<{url.replace('&', '&amp;')}|{label}>"


def local_time(moment: datetime) -> str:
    """Slack shows it in the reader's time zone."""
    return f"<!date^{int(moment.timestamp())}^{{date_short_pretty}} at {{time}}|{moment:%Y-%m-%d %H:%M} UTC>"


def button(label: str, action_id: str, value: str, **options: Any) -> Json:
    chosen = {name: option for name, option in options.items() if option}
    return {"type": "button", "text": plain(label), "action_id": action_id, "value": value, **chosen}


def confirmation(title: str, text: str) -> Json:
    return {"title": plain(title), "text": plain(fit(text, 300)), "confirm": plain("Approve"), "deny": plain("Go back")}


def text_input(name: str, label: str, *, initial: str | None = None, hint: str | None = None, **options: Any) -> Json:
    """Numbers are typed as text too, so that `$1,200` and `90s` work as they do on the page."""
    optional = options.pop("optional", True)
    element = {"type": "plain_text_input", "action_id": name, **options}
    if initial:
        element["initial_value"] = initial
    block = {"type": "input", "block_id": name, "label": plain(label), "element": element, "optional": optional}
    return block | ({"hint": plain(hint)} if hint else {})


def modal(title: str, blocks: list[Json], **fields: Any) -> Json:
    return {"type": "modal", "title": plain(title), "close": plain("Close"), "blocks": blocks, **fields}


def mentions(slack_ids: Sequence[str]) -> Json:
    return {"type": "section", "text": markup(" ".join(f"<@{slack_id}>" for slack_id in slack_ids))}
