"""Block Kit's shapes and limits. A rule takes a value and its path, and yields what is wrong with it.

Types that are not listed here are refused, though Slack knows more.
"""

import json
from collections import Counter

from .text import nodes

MOST_BLOCKS = {"message": 50, "modal": 100}
# Undocumented: Slack has been seen to answer msg_blocks_too_long at 11,341 characters.
MOST_MESSAGE_CHARACTERS = 11_000
MOST_VIEW_BYTES = 250_000
TOO_LONG, TOO_LARGE = "blocks: too long in total", "view: too large"


def check_blocks(blocks: object, surface: str = "message") -> list[str]:
    """List why Slack would refuse these blocks in a "message" or a "modal". Empty means accepted."""
    if problems := list(many(BLOCK, MOST_BLOCKS[surface], least=0)(blocks, "blocks")):
        return problems
    problems += _repeats(blocks, "block_id")
    for block in blocks:
        problems += _repeats(nodes(block), "action_id")
        if block["type"] == "section" and not block.keys() & {"text", "fields"}:
            problems.append("blocks: a section needs text or fields")
    if surface == "message" and length(_compact(blocks)) > MOST_MESSAGE_CHARACTERS:
        problems.append(TOO_LONG)
    return problems


def check_view(view: object) -> list[str]:
    """List why Slack would refuse this modal."""
    if problems := list(MODAL(view, "view")):
        return problems
    if "submit" not in view and any(block["type"] == "input" for block in view["blocks"]):
        return ["view: inputs need a submit button"]
    return [TOO_LARGE] if len(_compact(view).encode(errors="surrogatepass")) > MOST_VIEW_BYTES else []


def length(text: str) -> int:
    """Slack does not say what a character is, so take the stricter reading: UTF-16 units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _repeats(items, key):
    counts = Counter(item[key] for item in items if key in item)
    return [f"blocks: {key} {value!r} is used twice" for value, count in counts.items() if count > 1]


def rule(test, expected):
    return lambda value, path: [] if test(value) else [f"{path}: must be {expected}"]


def string(most, least=1):
    return rule(lambda v: isinstance(v, str) and least <= length(v) <= most, f"{least} to {most} characters")


def choice(*allowed):
    return rule(lambda value: value in allowed, f"one of {allowed}")


def many(item_rule, most=10_000, least=1):
    def check(items, path):
        if not isinstance(items, list) or not least <= len(items) <= most:
            yield f"{path}: must be a list of {least} to {most} items"
            return
        for index, item in enumerate(items):
            yield from item_rule(item, f"{path}/{index}")

    return check


def shape(required=None, /, **optional):
    required = required or {}
    rules = required | optional

    def check(value, path):
        if not isinstance(value, dict):
            yield f"{path}: must be an object"
            return
        yield from (f"{path}/{name}: is missing" for name in required if name not in value)
        for name, field in value.items():
            if name in rules:
                yield from rules[name](field, f"{path}/{name}")
            elif name != "type":
                yield f"{path}/{name}: is not a known property"

    return check


def typed(**shapes):
    def check(value, path):
        kind = value.get("type") if isinstance(value, dict) else None
        if kind not in list(shapes):
            return [f"{path}/type: must be one of {list(shapes)}"]
        return shapes[kind](value, path)

    return check


FLAG = rule(lambda value: isinstance(value, bool), "true or false")
INTEGER = rule(lambda value: type(value) is int and value >= 0, "a whole number")
INPUT_LENGTH = rule(lambda value: type(value) is int and 0 <= value <= 3000, "a number up to 3000")
ID, URL, UNBOUNDED, COLOUR = string(255), string(3000), string(1 << 30), choice("primary", "danger")


def plain(most):
    return typed(plain_text=shape({"text": string(most)}, emoji=FLAG))


def texts(most):
    return {
        "plain_text": shape({"text": string(most)}, emoji=FLAG),
        "mrkdwn": shape({"text": string(most)}, verbatim=FLAG),
    }


def text(most):
    return typed(**texts(most))


def field(required=None, /, **optional):
    return shape(required, action_id=ID, focus_on_load=FLAG, **optional)


def block(required=None, /, **optional):
    return shape(required, block_id=ID, **optional)


CONFIRM = shape({"title": plain(100), "text": text(300), "confirm": plain(30), "deny": plain(30)}, style=COLOUR)
OPTION = shape({"text": text(75), "value": string(150)}, description=text(75))
IMAGE = shape({"image_url": URL, "alt_text": string(2000)})
BUTTON = shape(
    {"text": plain(75)},
    action_id=ID,
    value=string(2000),
    url=URL,
    style=COLOUR,
    confirm=CONFIRM,
    accessibility_label=string(75),
)
CHOOSERS = {
    "static_select": field({"options": many(OPTION, 100)}, initial_option=OPTION, placeholder=plain(150)),
    "radio_buttons": field({"options": many(OPTION, 10)}, initial_option=OPTION),
    "checkboxes": field({"options": many(OPTION, 10)}, initial_options=many(OPTION, 10)),
}
TYPED_IN = {"initial_value": string(3000, least=0), "placeholder": plain(150)}
INPUT = typed(
    plain_text_input=field(multiline=FLAG, min_length=INPUT_LENGTH, max_length=INPUT_LENGTH, **TYPED_IN),
    number_input=field({"is_decimal_allowed": FLAG}, min_value=ID, max_value=ID, **TYPED_IN),
    **CHOOSERS,
)

STYLE = shape(bold=FLAG, italic=FLAG, strike=FLAG, code=FLAG)
LITERALS = {
    "text": shape({"text": UNBOUNDED}, style=STYLE),
    "link": shape({"url": URL}, text=UNBOUNDED, unsafe=FLAG, style=STYLE),
}
INLINE = typed(
    **LITERALS,
    emoji=shape({"name": ID}, unicode=ID),
    user=shape({"user_id": ID}, style=STYLE),
    usergroup=shape({"usergroup_id": ID}, style=STYLE),
    channel=shape({"channel_id": ID}, style=STYLE),
    broadcast=shape({"range": choice("here", "channel", "everyone")}),
    date=shape({"timestamp": INTEGER, "format": ID}, url=URL, fallback=ID, style=STYLE),
)
RICH_SECTION = shape({"elements": many(INLINE)})
RICH_PART = typed(
    rich_text_section=RICH_SECTION,
    rich_text_quote=shape({"elements": many(INLINE)}, border=INTEGER),
    rich_text_preformatted=shape({"elements": many(typed(**LITERALS))}, border=INTEGER, language=ID),
    rich_text_list=shape(
        {"style": choice("bullet", "ordered"), "elements": many(typed(rich_text_section=RICH_SECTION))},
        indent=INTEGER,
        offset=INTEGER,
        border=INTEGER,
    ),
)

BLOCK = typed(
    actions=block({"elements": many(typed(button=BUTTON, **CHOOSERS), 25)}),
    context=block({"elements": many(typed(image=IMAGE, **texts(3000)), 10)}),
    divider=block(),
    header=block({"text": plain(150)}),
    input=block({"label": plain(2000), "element": INPUT}, hint=plain(2000), optional=FLAG, dispatch_action=FLAG),
    rich_text=block({"elements": many(RICH_PART)}),
    section=block(
        text=text(3000),
        fields=many(text(2000), 10),
        accessory=typed(button=BUTTON, image=IMAGE, **CHOOSERS),
        expand=FLAG,
    ),
)
MODAL = typed(
    modal=shape(
        {"title": plain(24), "blocks": lambda blocks, path: check_blocks(blocks, "modal")},
        submit=plain(24),
        close=plain(24),
        private_metadata=string(3000, least=0),
        callback_id=ID,
        external_id=ID,
        clear_on_close=FLAG,
        notify_on_close=FLAG,
    )
)
