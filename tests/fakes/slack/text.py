"""How Slack would show a message: its words, and the parts that it would turn into mentions and links."""

import re
from collections.abc import Iterator
from typing import NamedTuple

BRACKETED = re.compile(r"<([^<>]+)>")
# These two err towards finding too much: anything shaped like an address or a name.
BARE_LINK = re.compile(r"\w://|mailto:|\w\.[^\W\d_]{2}", re.IGNORECASE)
BARE_NAME = re.compile(r"(?<![^\W_])[@#]\w[\w-]*")
RICH_MENTIONS = {
    "user": ("@", "user_id"),
    "channel": ("#", "channel_id"),
    "usergroup": ("!subteam^", "usergroup_id"),
    "broadcast": ("!", "range"),
}


class Live(NamedTuple):
    kind: str  # "mention", "link", or "button" for a button that opens a URL
    target: str  # such as "@U123", "!here" or "https://example.com"


def live_parts(message: dict) -> list[Live]:
    """List every mention and link in a modal, or in the arguments of chat.postMessage or chat.update."""
    names = message.get("link_names") in (True, "true", "1") or message.get("parse") == "full"
    found = list(_live_in_mrkdwn(message.get("text") or "", links=message.get("parse") != "none", names=names))
    for node in nodes(message.get("blocks")):
        kind = node.get("type")
        if kind == "mrkdwn":
            automatic = not node.get("verbatim")
            found += _live_in_mrkdwn(node["text"], links=automatic, names=automatic)
        elif kind in RICH_MENTIONS:
            found.append(Live("mention", _rich_mention(node)))
        elif url := node.get("url") or node.get("image_url"):
            found.append(Live("button" if kind == "button" else "link", url))
    return found


def plain_text(value: object) -> str:
    """The words in some blocks, one text object a line. Styling marks stay; confirm dialogs are left out."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(plain_text, value)))
    if not isinstance(value, dict):
        return ""
    kind = value.get("type")
    if kind == "mrkdwn":
        shown = BRACKETED.sub(lambda match: match[1].split("|", 1)[-1], value["text"])
        return shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    if kind in ("plain_text", "text", "link", "date"):
        return value.get("text") or value.get("fallback") or value.get("url", "")
    if kind in RICH_MENTIONS:
        return _rich_mention(value)
    if kind in ("rich_text_section", "rich_text_quote", "rich_text_preformatted"):
        return "".join(map(plain_text, value["elements"]))
    return plain_text([child for name, child in value.items() if name != "confirm"])


def nodes(value: object) -> Iterator[dict]:
    """Every object in a JSON value, in reading order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from nodes(child)


def _rich_mention(node: dict) -> str:
    sigil, key = RICH_MENTIONS[node["type"]]
    return sigil + node[key]


def _live_in_mrkdwn(text: str, *, links: bool, names: bool) -> Iterator[Live]:
    for bracketed in BRACKETED.findall(text):
        target = bracketed.partition("|")[0]
        if target.startswith("!date^"):
            yield from (Live("link", url) for url in target.split("^")[3:])
        else:
            yield Live("mention" if target.startswith(("@", "#", "!")) else "link", target)
    bare = BRACKETED.sub(" ", text)
    if links:
        yield from (Live("link", word) for word in bare.split() if BARE_LINK.search(word))
    if names:
        yield from (Live("mention", name) for name in BARE_NAME.findall(bare))
