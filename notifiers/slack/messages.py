"""A card, and a stopped run's offer of a grant, as Block Kit messages."""

from approvals.service.queries.snapshot import Snapshot
from approvals.service.views import wording
from approvals.service.views.cards import CardView
from approvals.service.views.handoff import Handoff
from approvals.service.views.runs import RunView
from approvals.values.text import inert_name, visible_line

from ..wording import card_line, circumstances, handoff_facts, reason_titles, run_facts, stopped_line
from . import blocks
from .blocks import Json, button, fit, footer, labelled, link, literal, local_time, paragraph, rich, size

# Slack has refused messages of about 11,000 characters in all. One with a shortened action stays under 10,000.
_MESSAGE_ROOM = 8000
_SHORTENED_ROOM = 700
_ASKER_FACT_ROOM = 150
_HANDOFF_FACT_ROOM = 300
_CLAIM_ROOM = 500
_VOTES_ROOM = 600
_REASONS_ROOM = 1000

_TOO_LONG = "This action is too long to show here in full, so it can be approved only on its page."


def message_of(snapshot: Snapshot) -> Json:
    message = _message(snapshot)
    is_open = snapshot.card.status == "pending" if snapshot.card else snapshot.run.needs_grant
    if is_open and snapshot.owner_slack_id:
        message["blocks"].insert(1, blocks.mentions([snapshot.owner_slack_id]))
    return message


def _message(snapshot: Snapshot) -> Json:
    offer = _offer_blocks(snapshot, snapshot.handoff) if snapshot.handoff else []
    if snapshot.card:
        return _card_message(snapshot.card, snapshot.like_cards, offer)
    facts = rich(labelled(run_facts(snapshot.run), _ASKER_FACT_ROOM))
    return {
        "text": stopped_line(snapshot.run),
        "blocks": [blocks.header("Run stopped", snapshot.run.id), facts, *offer],
    }


def _card_message(card: CardView, like_cards: str, offer: list[Json]) -> Json:
    """Approve is offered only if the message shows the whole action."""
    status = "Approval needed" if card.status == "pending" else card.status.capitalize()
    heading = blocks.header(f"{status}: {reason_titles(card)}", card.id)
    facts = {"Action": visible_line(card.action.name), **wording.action_facts(card)}
    command, arguments = wording.command_text(card), wording.arguments_text(card)

    def drawn(fact_room: int, arguments_room: int, *, is_whole: bool) -> list[Json]:
        room = arguments_room // 2 if command and arguments and not is_whole else arguments_room
        before, after = ([blocks.code(fit(text, room))] if text else [] for text in (command, arguments))
        action = [*before, labelled(facts, fact_room), *after]
        return [
            heading,
            *(_ended(card, action) if card.ended_at else _pending(card, like_cards, action, is_whole)),
            *offer,
        ]

    # A part that has to be cut to the size of a whole message makes that message too large by itself.
    shown = drawn(_MESSAGE_ROOM, _MESSAGE_ROOM, is_whole=True)
    if size(shown) > _MESSAGE_ROOM:
        shown = drawn(_SHORTENED_ROOM // len(facts), _SHORTENED_ROOM, is_whole=False)
    return {"text": f"{status}: {card_line(card)}", "blocks": shown}


def _pending(card: CardView, like_cards: str, action: list[Json], is_whole: bool) -> list[Json]:
    progress = [_outcome(card)] if card.quorum > 1 else []
    progress += _before_approving(card)
    history = [paragraph(literal(f"{like_cards}\n"))] if like_cards else []
    deny = button("Deny", "deny", card.id, style="danger")
    # A top-up approves only an action that would otherwise be routine, so it is offered however long that is.
    top_up = [button("Top up", "top_up", card.id, style="primary")] if card.suggested_top_ups else []
    terms = [paragraph(literal("\n".join(wording.shared_budget_lines(card))))] if top_up else []
    return [
        rich(*progress, _reasons(card), *action, *history, _circumstances(card), *terms),
        *([] if is_whole else [blocks.notice(_TOO_LONG)]),
        {"type": "actions", "elements": [*top_up, *(_approve_buttons(card) if is_whole else []), deny]},
        _footer(card, f"{'Escalated · ' * card.escalated}Expires {local_time(card.expires_at)}"),
    ]


def _reasons(card: CardView) -> Json:
    room = _REASONS_ROOM // max(1, sum(1 + bool(why.marked) for why in card.why))
    elements = []
    for why, part in wording.reasons_with_parts(card):
        title, text = literal(f"{wording.why_title(why)}: ", bold=True), fit(visible_line(why.text), room)
        if part:
            elements += [title, literal(f"{text} "), blocks.inline_code(fit(part, room)), literal("\n")]
        else:
            elements += [title, literal(f"{text}\n")]
    return paragraph(*elements)


def _before_approving(card: CardView) -> list[Json]:
    votes = [fit(wording.vote_line(card, vote), _VOTES_ROOM // len(card.votes)) for vote in card.votes]
    lines = [line for line in (*votes, wording.agreement_line(card), wording.admin_line(card)) if line]
    return [paragraph(*(literal(f"{line}\n") for line in lines))] if lines else []


def _ended(card: CardView, action: list[Json]) -> list[Json]:
    when = f"{card.status.capitalize()} {local_time(card.ended_at or card.expires_at)}"
    return [rich(_outcome(card), *action, _circumstances(card)), _footer(card, when)]


def _footer(card: CardView, when: str) -> Json:
    return footer(when, link(card.url, "Open the card"), card.run_id)


def _circumstances(card: CardView) -> Json:
    recent = (fit(wording.recent_call_line(call), 90) for call in card.calls_so_far.recent)
    asker = {label: fit(value, _ASKER_FACT_ROOM) for label, value in wording.asker_facts(card).items()}
    return labelled(circumstances(card, recent, asker), _CLAIM_ROOM)


def _outcome(card: CardView) -> Json:
    lines = [" ".join(line.split()) for line in (*wording.answer_lines(card), wording.remembered_line(card)) if line]
    comment = [literal(f"{fit(line, _VOTES_ROOM // len(lines))}\n") for line in lines]
    return paragraph(literal(f"{fit(visible_line(wording.outcome_line(card)), 500)}\n", bold=True), *comment)


def _approve_buttons(card: CardView) -> list[Json]:
    warning = production_warning(card)
    production = warning and blocks.confirmation("Approve a production write?", warning)
    label = f"Approve and add {wording.what_is_added(card)}"
    adding = [button(label, "add_budget", card.id)] if wording.offers_budget(card) else []
    buttons = [button("Approve", "approve", card.id, style="primary", confirm=production), *adding]
    if card.suggested_add_usd:
        buttons = [
            button("Approve and add budget", "add_budget", card.id, style="primary"),
            button("Approve this call only", "approve", card.id, confirm=production),
        ]
    if card.suggested_top_ups:
        buttons = [button("Approve this action only", "approve", card.id, confirm=production), *adding]
    if card.can_remember:
        remembering = blocks.confirmation("Approve and stop asking?", f"{warning or ''} {remember_line(card)}".strip())
        buttons.append(button("Approve and remember", "remember", card.id, confirm=remembering))
    if card.can_edit:
        buttons.insert(1, button("Edit", "edit", card.id))
    if card.standing_scope:
        buttons.append(button("Allow for a while", "standing", card.id))
    return buttons


def production_warning(card: CardView) -> str | None:
    if "production_write" not in card.reasons:
        return None
    return f"{inert_name(card.action.name)} changes something in production."


def remember_line(card: CardView) -> str:
    what = " or ".join(["the new recipients"] * bool(card.new_recipients) + ["this tool"] * bool(card.new_tool))
    everyone = " Every approver must ask for that." * (card.quorum > 1)
    return f"No run of this profile will ask about {what} again (of this key, if you answer as its owner).{everyone}"


def _offer_blocks(snapshot: Snapshot, handoff: Handoff) -> list[Json]:
    summary = labelled(handoff_facts(handoff), _HANDOFF_FACT_ROOM)
    page = footer(link(snapshot.run_url, "Open the run and its whole handoff"))
    if snapshot.successor:
        granted = literal(fit(visible_line(_grant_line(snapshot.successor)), 500), bold=True)
        return [rich(summary, paragraph(granted)), page]
    run = snapshot.run
    if run.declined_by:
        reason = [literal(f"\nReason: {fit(visible_line(run.decline_reason), 400)}")] if run.decline_reason else []
        declined = literal(fit(visible_line(wording.decline_line(run)), 300), bold=True)
        return [rich(summary, paragraph(declined, *reason)), page]
    buttons = [button("Grant a fresh run", "grant", run.id, style="primary"), button("Decline", "decline", run.id)]
    return [rich(summary), {"type": "actions", "elements": buttons}, page]


def _grant_line(successor: RunView) -> str:
    if successor.started_at:
        fate = "The agent has picked it up."
    elif successor.status == "granted":
        fate = "Waiting for the agent to pick it up."
    else:
        fate = f"It {'lapsed' if successor.stop_reason == 'grant_lapsed' else 'was cancelled'} before an agent took it."
    budget = wording.dollars(successor.limits["max_cost_usd"])
    return f"{successor.granted_by} granted a fresh run with {budget}. {fate}"
