"""The forms. Each input's block is named after the field of the service's input that it fills."""

from approvals.enforcer.standing import Scope
from approvals.service.views.accounts import TOP_UP_LABELS, TOP_UP_REASON_HINT, AccountView, account_title, use_line
from approvals.service.views.cards import CardView
from approvals.service.views.edits import edit_fields
from approvals.service.views.handoff import Handoff
from approvals.service.views.runs import LimitsView, RunView
from approvals.service.views.standing import LENGTHS, scope_facts
from approvals.service.views.wording import (
    agreement_line,
    has_an_amount,
    limits_as_typed,
    money_facts,
    shared_budget_lines,
    standing_caveat,
)
from approvals.values.money import parse_usd, show_usd
from approvals.values.text import visible_line

from ..wording import handoff_facts, run_facts
from .blocks import Json, labelled, modal, notice, plain, rich, size, text_input
from .messages import production_warning, remember_line

# Slack's own limit on what a text input holds.
_LONGEST_INPUT = 3000
_LIMIT_LABELS = {
    "max_cost_usd": "Budget in dollars",
    "max_time": "Time, such as 30m or 1h",
    "max_actions": "Actions",
    "max_model_calls": "Model calls",
    "max_tool_calls": "Tool calls",
    "max_side_effects": "Writes",
    "max_tokens": "Tokens",
    "max_payout_usd": "Payouts, in dollars",
}


def denial_form(card: CardView) -> Json:
    return _form(
        "Deny",
        "deny",
        card.id,
        "Deny",
        [_summary(card), *map(notice, shared_budget_lines(card)[-1:]), _comment("Say what it should do instead.")],
    )


def budget_form(card: CardView, ceiling_hint: str) -> Json:
    is_for_payouts = card.adds_to == "payout"
    label = "Dollars to add to the run's limit on payouts" if is_for_payouts else "Dollars to add to the run"
    not_payouts = " It does not raise what the run may pay out." * bool(card.cost_impact.payout and not is_for_payouts)
    hint = f"For later actions: approving already covers this one.{not_payouts} {ceiling_hint}".strip()
    counts_tokens = card.cost_impact.remaining_tokens is not None
    warning = production_warning(card)
    fields = [
        _summary(card),
        *(notice(line) for line in (warning, agreement_line(card)) if line),
        text_input("add_usd", label, initial=card.suggested_add_usd, hint=hint, optional=counts_tokens),
        *([text_input("add_tokens", "Tokens to add to the run")] if counts_tokens else []),
        *([_remember(card)] if card.can_remember else []),
        _comment(
            "It does not change what is approved: for that, use Edit."
            if card.can_edit
            else "It goes with the approval."
        ),
    ]
    return _form(
        "Add to payouts" if is_for_payouts else "Approve and add budget", "add_budget", card.id, "Approve", fields
    )


def edit_form(card: CardView) -> Json:
    inputs = [
        text_input(one.name, one.label, initial=one.text, hint=one.hint, multiline=one.rows > 1)
        for one in edit_fields(card.action)
        if size(one.text) <= _LONGEST_INPUT
    ]
    terms = (
        "The agent may run only the edited action, which is judged again. Masked and very long values stay as they are."
    )
    notices = [notice(line) for line in (production_warning(card), terms) if line]
    fields = [_summary(card), *notices, *inputs, _comment("It goes with the approval.")]
    return _form("Edit and approve", "edit", card.id, "Approve with changes", fields)


def standing_form(card: CardView, scope: Scope) -> Json:
    options = [{"text": plain(label), "value": length} for length, label in LENGTHS.items()]
    hour = next(option for option in options if option["value"] == "1h")
    lengths = {"type": "static_select", "action_id": "for", "options": options, "initial_option": hour}
    dollars = text_input("max_usd", "Most further dollars", hint="Costs and payouts together.")
    lead = [production_warning(card), "This approves the action, and later ones within this scope:"]
    fields = [
        notice(" ".join(filter(None, lead))),
        rich(labelled(scope_facts(scope, card.asker.key, card.profile), 20_000)),
        notice(standing_caveat(card)),
        {"type": "input", "block_id": "for", "label": plain("For"), "element": lengths},
        text_input("max_uses", "Most further uses"),
        *([dollars] if has_an_amount(card) else []),
        _comment("It goes with the approval."),
    ]
    return _form("Allow for a while", "standing", card.id, "Approve and allow", fields)


def top_up_form(card: CardView, account: AccountView) -> Json:
    amounts = card.suggested_top_ups[account.id]
    fields = [
        rich(labelled({"Account": account_title(account), "Used": use_line(account)}, 1500)),
        notice(" ".join(shared_budget_lines(card)[:2])),
        *(text_input(name, TOP_UP_LABELS[name], initial=amount, optional=False) for name, amount in amounts.items()),
        text_input("reason", "Reason", hint=TOP_UP_REASON_HINT, optional=False, max_length=2000),
    ]
    return _form("Top up the budget", "top_up", f"{card.id} {account.id}", "Top up", fields)


def grant_form(handoff: Handoff, ceiling_hint: str, lowered: LimitsView) -> Json:
    limits = {name: str(value) for name, value in limits_as_typed(handoff.recommended.limits | lowered).items()}
    limits["max_cost_usd"] = show_usd(parse_usd(limits["max_cost_usd"]))
    inputs = [
        text_input(name, label, initial=limits[name], hint=ceiling_hint * (name == "max_cost_usd"), optional=False)
        for name, label in _LIMIT_LABELS.items()
        if name in limits
    ]
    fields = [rich(labelled(handoff_facts(handoff), 2500)), *inputs, text_input("reason", "Reason", max_length=2000)]
    return _form("Grant a fresh run", "grant", handoff.run_id, "Grant", fields)


def decline_form(run: RunView) -> Json:
    reason = text_input("reason", "Reason", hint="The agent reads this, and stops waiting.", max_length=2000)
    return _form("Decline a fresh run", "decline", run.id, "Decline", [rich(labelled(run_facts(run), 300)), reason])


def outcome_view(text: str) -> Json:
    return modal("Approvals", [notice(visible_line(text))])


def entered_values(view: Json) -> dict[str, object]:
    entries = {name: entry for name, block in view["state"]["values"].items() for entry in block.values()}
    return {name: _entered(entry) for name, entry in entries.items()}


def _entered(entry: Json) -> object:
    if entry["type"] == "checkboxes":
        return bool(entry.get("selected_options"))
    return (entry.get("selected_option") or entry).get("value")


def _form(title: str, callback_id: str, target_id: str, submit: str, fields: list[Json]) -> Json:
    return modal(title, fields, submit=plain(submit), callback_id=callback_id, private_metadata=target_id)


def _summary(card: CardView) -> Json:
    return rich(labelled({"Action": visible_line(card.action.name), **money_facts(card)}, 500))


def _comment(hint: str) -> Json:
    return text_input("comment", "Comment", hint=f"The agent reads this. {hint}", multiline=True, max_length=2000)


def _remember(card: CardView) -> Json:
    option = {"text": plain("Remember"), "value": "remember"}
    element = {"type": "checkboxes", "action_id": "remember", "options": [option]}
    block = {"type": "input", "block_id": "remember", "label": plain("Stop asking"), "optional": True}
    return block | {"element": element, "hint": plain(remember_line(card))}
