"""A card in plain words, the same on the page, in Slack, in email and in a terminal.

Whatever an agent wrote comes back with its hidden characters spelled out. Each door still escapes for its own medium.
"""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal

from approvals.enforcer.codes import ABOUT_THE_RUN, CARD_REASONS, STOP_REASONS
from approvals.enforcer.reason_words import PAYS_OUT, listed
from approvals.enforcer.repeats import PAID_MEANWHILE, SAME_TOKEN
from approvals.enforcer.verdicts import Why, general_why
from approvals.service.views.accounts import AccountView, account_title, use_line
from approvals.service.views.action_parts import action_parts, command_of
from approvals.service.views.actions import ActionView
from approvals.service.views.cards import CardView, VoteView
from approvals.service.views.earlier_writes import EarlierWrite
from approvals.service.views.edits import changes_in_words
from approvals.service.views.runs import LimitsView, RunView, Spend
from approvals.service.views.standing import until_words, utc_words
from approvals.store.tables.question import MoneyImpact, RecentCall
from approvals.values.durations import parse_duration, show_duration
from approvals.values.money import rounded_usd, to_nanos
from approvals.values.packed_json import Packed
from approvals.values.text import counted, shorten, visible, visible_line, visible_prose

_VIA = {"web": "on the web", "slack": "in Slack", "api": "through the API"}
# Short, and with nothing that Slack would take for markup in a notification.
_TITLE = re.compile(r"[^<>&]{1,40}")
# Beside its reason. The whole command is among the arguments.
_PART_SHOWN = 120
DOUBT_REMAINS = "The earlier attempt is still in doubt, until a person resolves it."


def dollars(amount: object) -> str:
    """`$1,200.50` from a view's `1200.49875`."""
    return rounded_usd(to_nanos(Decimal(str(amount))))


def visible_facts(facts: Mapping[str, str | None]) -> dict[str, str]:
    """Those that are set, each on one line."""
    return {label: visible_line(value) for label, value in facts.items() if value}


def why_title(why: Why) -> str:
    """By default a run may pay out nothing unasked, so an ordinary refund is not called over budget."""
    is_payout = why.reason == "over_budget" and why.text.startswith(PAYS_OUT)
    return "Payout" if is_payout else CARD_REASONS[why.reason][0]


def reason_titles(card: CardView) -> dict[str, str]:
    """A few words for each reason, none of them the agent's. A rule's own words say more than "Policy rule"."""
    titles: dict[str, str] = {}
    for why in card.why:
        titles.setdefault(why.reason, why_title(why))
    rule = next((why for why in card.why if why.reason == "policy_rule"), None)
    if rule and rule != general_why("policy_rule") and _TITLE.fullmatch(rule.text):
        titles["policy_rule"] = rule.text
    return titles


def reasons_with_parts(card: CardView) -> list[tuple[Why, str | None]]:
    """Each reason, with the part of the command to show beside it: never the whole command, and no part twice."""
    shown, reasons = {(command_of(card.action) or "").strip()}, []
    for why in card.why:
        part = why.marked if why.marked and why.marked not in shown and why.marked not in why.text else None
        shown.add(part or "")
        reasons.append((why, part and visible_line(shorten(part, _PART_SHOWN))))
    return reasons


def reason_lines(card: CardView) -> list[str]:
    return [
        visible_line(f"{why_title(why)}: {why.text}") + (f" → {part}" if part else "")
        for why, part in reasons_with_parts(card)
    ]


def what_became_of(write: EarlierWrite) -> str:
    return {"succeeded": "happened", "unknown": "is in doubt"}.get(write.outcome, "did not happen")


def earlier_write_line(write: EarlierWrite) -> str:
    facts = {"operation": write.operation, "reference": write.reference}
    known_as = ", ".join([*(f"{name} {shorten(fact, 60)}" for name, fact in facts.items() if fact), write.action_id])
    says = f", says {write.resolved_by}" if write.resolved_by else ""
    when = f"{write.allowed_at:%Y-%m-%d %H:%M:%S} UTC"
    task = f"task {shorten(write.task_id, 60)}" if write.task_id else "another task"
    subject = f"The payout by {task} at" if write.in_other_task else "The attempt of"
    return visible_line(f"{subject} {when} ({known_as}) {what_became_of(write)}{says}.")


def limits_as_typed(limits: LimitsView) -> LimitsView:
    """To fill in a grant's form."""
    return limits | {"max_time": show_duration(parse_duration(limits["max_time"]))}


def money_facts(card: CardView) -> dict[str, str]:
    """What it pays out, and apart from that what it costs."""
    payout = card.cost_impact.payout
    accounts = " ".join(_account_line(card, account) for account in short_accounts(card))
    return visible_facts(
        {"Shared budget": accounts, "Payout": _payout_line(card, payout) if payout else None, "Cost": _cost_line(card)}
    )


def short_accounts(card: CardView) -> list[AccountView]:
    """Those for which a pending card still asks."""
    return [account for account in card.accounts if account.id in card.suggested_top_ups]


def shortfall_line(card: CardView, account: AccountView) -> str:
    """What the action needs of each limit that it passes, and what is left there."""
    impact, passed, lines = card.cost_impact, card.suggested_top_ups[account.id], []
    meters = (("add_usd", "needs", impact, account.cost), ("add_payout_usd", "pays out", impact.payout, account.payout))
    for field, verb, money, use in meters:
        if field in passed and money:
            amount = dollars(money.needs_usd) if money.needs_usd else "an unknown amount"
            lines.append(f"This action {verb} {amount}, with {dollars(use.remaining_usd)} left.")
    return " ".join(lines + ["No actions are left."] * (account.actions.remaining == 0))


def _account_line(card: CardView, account: AccountView) -> str:
    ends = f"{account.ends_at:%Y-%m-%d %H:%M} UTC"
    used = f"{account_title(account)} has used {use_line(account)}, which ends at {ends}."
    return f"{used} {shortfall_line(card, account)}".strip()


def shared_budget_lines(card: CardView) -> list[str]:
    """What each answer does to the accounts. There are none for a card that asks about no shared budget."""
    if not short_accounts(card):
        return []
    rest = "The rest of this card needs its own approval." if is_for_the_profile(card) else "This action goes on too."
    return [
        "Other actions that do not fit in this budget wait for this answer.",
        f"A top-up lets them go on, and lasts until the period ends. {rest}",
        "Approving pays for this one action on top of the budget, and the next that does not fit asks again.",
        "If the budget's approver denies it, all that does not fit is denied until a top-up or the period's end.",
    ]


def is_for_the_profile(card: CardView) -> bool:
    return card.reasons != ["over_shared_budget"]


def only_shares_are_short(card: CardView) -> bool:
    """The run has room for it, so the run's own figures would only draw the eye from the shared budget's."""
    return "over_shared_budget" in card.reasons and "over_budget" not in card.reasons


def offers_budget(card: CardView) -> bool:
    """Whether adding to the run could help. That raises neither the day's payouts nor a shared budget."""
    is_only_a_payout = card.cost_impact.payout is not None and general_why("over_budget") not in card.why
    return card.adds_to == "payout" or not (is_only_a_payout or only_shares_are_short(card))


def money_line(card: CardView) -> str:
    return " ".join(money_facts(card).values())


def _cost_line(card: CardView) -> str:
    impact = card.cost_impact
    unknown = "No upper limit" if impact.unbounded else "Unpriced"
    line = _against_limit(impact, "Needs", unknown, cost_terms(impact)) if shows_cost(card) else ""
    if line and only_shares_are_short(card):
        line = (
            f"Needs {dollars(impact.needs_usd)}, which the run itself can afford."
            if impact.needs_usd
            else f"{unknown}."
        )
    if is_side_cost(card):
        line = f"Also costs {dollars(impact.needs_usd)}. {cost_terms(impact)}".strip()
    if impact.unbounded and impact.needs_usd:
        line += " It may cost more: there is no upper limit."
    if impact.over_by_tokens:
        line += f" Needs {impact.needs_tokens:,} tokens, with {impact.remaining_tokens:,} left."
    elif impact.remaining_tokens == 0:
        line += " No tokens are left."
    return line.strip()


def _payout_line(card: CardView, payout: MoneyImpact) -> str:
    if shows_payout_limit(payout):
        return _against_limit(payout, "Pays out", "", payout_terms(card, payout))
    amount = dollars(payout.needs_usd) if payout.needs_usd else "an unknown amount"
    return f"Pays out {amount}. {payout_terms(card, payout)}".strip()


def shows_cost(card: CardView) -> bool:
    """A payout that costs nothing, as far as anyone knows, shows only its payout, unless the budget is spent."""
    impact = card.cost_impact
    is_spent = general_why("over_budget") in card.why and impact.remaining_usd == "0.00" and impact.needs_usd is None
    return impact.payout is None or impact.unbounded or is_spent or impact.needs_usd not in (None, "0.00")


def is_side_cost(card: CardView) -> bool:
    """A payout's cost that fits in the budget. Showing what is left would draw the eye from the payout."""
    impact = card.cost_impact
    fits = impact.needs_usd not in (None, "0.00") and impact.over_by_usd == "0.00" and not impact.unbounded
    return impact.payout is not None and fits


def shows_payout_limit(payout: MoneyImpact) -> bool:
    """What is left for payouts bears on the answer only if there is some, and the approval goes on top of it."""
    return "0.00" not in (payout.on_top_usd, payout.remaining_usd)


def _against_limit(money: MoneyImpact, needs: str, unknown: str, terms: str) -> str:
    amount = f"{needs} {dollars(money.needs_usd)}" if money.needs_usd else unknown
    over = f" Over by {dollars(money.over_by_usd)}." if money.over_by_usd != "0.00" else ""
    held = f" {held_words(money)}." if held_words(money) else ""
    return (
        f"{amount}, with {dollars(money.remaining_usd)} left of {dollars(money.limit_usd)}.{over}{held} {terms}".strip()
    )


def held_words(money: MoneyImpact) -> str:
    return "" if money.held_usd in (None, "0.00") else f"Other cards ask for {dollars(money.held_usd)}"


def cost_terms(money: MoneyImpact) -> str:
    return _approval_terms(money, "the budget", "spend")


def payout_terms(card: CardView, payout: MoneyImpact) -> str:
    if not any(why.text == SAME_TOKEN for why in card.why):
        return _payout_totals(payout)
    # The earlier attempt is in the run's total already, and adding this one to it would count one payout twice.
    terms = _payout_totals(payout) if shows_payout_limit(payout) else ""
    return f"{terms} If the destination honours the token, this and the earlier attempt are one payout.".strip()


def _payout_totals(payout: MoneyImpact) -> str:
    if shows_payout_limit(payout):
        return _approval_terms(payout, "the limit on payouts", "pay out")
    others = [f"The run has paid out or reserved {dollars(payout.committed_usd)}."] * (payout.committed_usd != "0.00")
    others += [f"{held_words(payout)}."] * bool(held_words(payout))
    if payout.total_after_usd is None:
        return " ".join(["Check the arguments: approving lets it pay whatever they say.", *others])
    return " ".join([*others, f"With this one, that makes {dollars(payout.total_after_usd)}."]) if others else ""


def _approval_terms(money: MoneyImpact, limit: str, verb: str) -> str:
    """What an approval adds, and the most that the run can then `verb`, where that is not simply its limit."""
    terms = [f"Approving pays {dollars(money.on_top_usd)} on top of {limit}."] if money.on_top_usd != "0.00" else []
    if money.most_after_usd not in (None, money.limit_usd):
        with_others = ", the other cards included" * bool(held_words(money))
        terms.append(f"The run can then {verb} at most {dollars(money.most_after_usd)} in all{with_others}.")
    return " ".join(terms)


def calls_line(card: CardView) -> str:
    calls = card.calls_so_far
    counts = {"actions": (calls.used, calls.limit), **calls.others}
    return ", ".join(f"{used:,} of {limit:,} {name.replace('_', ' ')}" for name, (used, limit) in counts.items())


def recent_call_line(call: RecentCall) -> str:
    place = f" → {call.destination}" if call.destination else ""
    cost = f", {dollars(call.cost_usd)}{' (estimated)' * call.estimated}" if call.cost_usd else ""
    payout = f", {dollars(call.payout_usd)} payout" if call.payout_usd else ""
    return visible_line(f"{call.name}{place}: {call.state.replace('_', ' ')}{cost}{payout}")


def action_facts(card: CardView) -> dict[str, str]:
    """Every field that the approval binds to and that is set, but for the name and the arguments."""
    action, new = card.action, set(card.new_recipients)
    facts = {
        "Edited": edit_line(card),
        "Effect": action.effect if action.kind == "tool" else f"{action.effect} ({action.kind})",
        "Destination": ", ".join(filter(None, [action.destination, *action.other_destinations])),
        "Runs in": (action.shell or {}).get("directory"),
        "Home folder": (action.shell or {}).get("home"),
        "Links": ", ".join(f"{link} → {target}" for link, target in action.links.items()),
        "Recipients": ", ".join(f"{name} (new)" if name in new else name for name in action.recipients),
        "Environment": action.environment,
        "Method": action.method,
        "Credential": action.credential,
        "Body": None if action.body_bytes is None else f"{action.body_bytes:,} bytes",
        "Model": action.model,
        "Usage": ", ".join(_usage_part(name.replace("_", " "), value) for name, value in (action.usage or {}).items()),
        "Most tokens": None if action.max_tokens is None else f"{action.max_tokens:,}",
        "Idempotency token": action.idempotency_token,
        "Marked as": ", ".join(mark for mark in ("reflection", "repeat") if getattr(action, mark)),
    }
    return visible_facts(facts)


def edit_line(card: CardView) -> str:
    if not card.edited_by:
        return ""
    return f"{card.edited_by} changed {changes_in_words(card.edit) if card.edit else 'its arguments'}."


def unapproved_edit_line(card: CardView, *, had_comment: bool) -> str:
    """For the editor, about the card with which their edit was answered."""
    if not (card.status == "pending" and card.edited_by and not card.votes):
        return ""
    comment = " Your comment was not sent." * had_comment
    return f"Not approved yet. The change adds a reason to ask, so read this new card and answer it.{comment}"


_PACKED_BYTES_SHOWN = 60_000


def command_text(card: CardView) -> str | None:
    """As it would be typed, and never shortened."""
    command = command_of(card.action)
    return command and visible(command)


def arguments_text(card: CardView) -> str | None:
    """The arguments other than the command, whole unless packed. A file's edit follows the others as a diff."""
    if card.arguments_purged:
        return "The arguments were purged after the retention period."
    if isinstance(whole := card.action.arguments, Packed):
        # More than a chat message holds, so that none takes it for the whole action.
        beginning = bytes(memoryview(whole)[:_PACKED_BYTES_SHOWN]).decode(errors="ignore")
        return visible(f"Only the card's page shows all {len(whole):,} bytes. They begin:\n{beginning}…")
    parts = action_parts(card.action)
    lines = [] if parts.rest is None else [json.dumps(parts.rest, indent=2, ensure_ascii=False)]
    for hunk in parts.hunks:
        lines += [f"@@ {hunk.heading} @@", *(f"{sign} {line}" for sign, line in hunk.lines)]
    return visible("\n".join(lines)) or None


def asker_facts(card: CardView) -> dict[str, str]:
    asker = card.asker
    process = None if asker.process == card.sub_agent else asker.process
    who = {"Sub-agent": card.sub_agent, "Key": asker.key, "Process": process}
    return visible_facts(who | {"Task": asker.task_id, "Purpose": asker.purpose})


def decline_line(run: RunView) -> str:
    return f"{run.declined_by} declined to grant a fresh run."


def outcome_line(card: CardView) -> str:
    """Where the card stands, and by whose hand."""
    if card.status == "pending":
        so_far = f" ({', '.join(card.approved_by)})" if card.approved_by else ""
        return f"Waiting: {progress_words(card)}{so_far}." if card.quorum > 1 else "Waiting for an answer."
    if card.status == "expired":
        lack = f"it had only {progress_words(card)} at" if card.votes else "nobody answered before"
        return f"Expired: {lack} the run's deadline, so it was denied automatically."
    if card.status == "cancelled" and card.was_superseded:
        return card.cancelled_because or ""
    if card.status == "cancelled":
        cause = f"{card.cancelled_by} stopped its run." if card.cancelled_by else card.cancelled_because
        is_done_elsewhere = "ambiguous_retry" in card.reasons or cause == PAID_MEANWHILE
        ending = "This card released nothing." if is_done_elsewhere else "Nothing was done."
        return " ".join(filter(None, ["Cancelled.", cause, ending]))
    added = _amounts(card, card.added_usd, card.added_tokens)
    verb = "Approved with changes" if card.status == "approved" and card.edited_by else card.status.capitalize()
    line = f"{verb} by {card.decided_by} {_VIA[card.decided_via or 'api']}"
    line += f", adding {added}." if added else "."
    is_about_a_doubt = card.status == "denied" and "ambiguous_retry" in card.reasons
    if is_about_a_doubt and any(write.outcome == "unknown" for write in card.earlier_writes):
        line += f" {DOUBT_REMAINS}"
    return line + (" The approval was never used, and is void." if card.approval == "void" else "")


def progress_words(card: CardView) -> str:
    return f"{len(card.approved_by)} of {card.quorum} approvals"


def answer_lines(card: CardView) -> list[str]:
    """What was said on a card that has ended. Where several people answered, each line names its author."""
    if card.status == "pending":
        return []
    comment = card.comment and f"“{visible_prose(card.comment)}”"
    if card.status == "approved" and len(card.votes) > 1:
        return [vote_line(card, vote) for vote in card.votes if vote.comment]
    if card.status == "approved" or not card.votes:
        return [comment] if comment else []
    return [
        *(vote_line(card, vote) for vote in card.votes),
        *([f"{card.decided_by} denied: {comment}"] if comment else []),
    ]


def standing_caveat(card: CardView) -> str:
    """What to know before giving a standing approval."""
    titles = [title for reason, title in reason_titles(card).items() if reason in ABOUT_THE_RUN]
    still = f"It does not cover “{'” or “'.join(titles)}”, so actions like this one may still ask. " if titles else ""
    everyone = " Every approver must ask for it, and the narrowest terms apply." * (card.quorum > 1)
    always = "Budgets and blocks still apply, and a repeated payment, message or production write still asks."
    return still + always + everyone


def has_an_amount(card: CardView) -> bool:
    """Whether a standing approval can be limited in dollars."""
    impact = card.cost_impact
    return not impact.unbounded and (impact.payout or impact).needs_usd not in (None, "0.00")


def remembered_line(card: CardView) -> str:
    """What came of Remember or of a standing approval, if anyone asked for one."""
    return "".join(utc_words(part) if isinstance(part, datetime) else part for part in remembered_parts(card))


def remembered_parts(card: CardView) -> list[str | datetime]:
    """The same line with its time left as a time, for a page to show in the reader's zone."""
    first, rest = _what_was_remembered(card), _standing_parts(card)
    return [part for part in (first, " " * bool(first and rest), *rest) if part]


def _standing_parts(card: CardView) -> list[str | datetime]:
    given = card.standing
    if given is None:
        was_wanted = card.status == "approved" and any(vote.standing for vote in card.votes)
        return ["No standing approval was given, because not every approver asked for one."] if was_wanted else []
    if given.ended_because:
        return [f"The standing approval that came with it has ended. {given.ended_because}"]
    limits = [counted(given.max_uses, "use")] if given.max_uses else []
    limits += [dollars(given.max_usd)] if given.max_usd else []
    ending = f", up to {' and '.join(limits)}." if limits else "."
    if given.ends_at and not given.run_id:
        return ["Actions like it are allowed until ", given.ends_at, ending]
    return [f"Actions like it are allowed {until_words(given)}{ending}"]


def _what_was_remembered(card: CardView) -> str:
    wishes = [vote.remember for vote in card.votes]
    if not (card.status == "approved" and card.can_remember and any(wishes)):
        return ""
    if not all(wishes):
        return "Nothing was remembered, because not every approver asked for that."
    subjects = [*card.new_recipients, *filter(None, [card.new_tool])]
    return visible_line(f"Remembered {listed(subjects)} for {remembered_for(card, card.remembered_for_key)}.")


def remembered_for(card: CardView, only_the_key: bool) -> str:
    return f"the key {card.asker.key}" if only_the_key else f"the profile {card.profile}"


def vote_line(card: CardView, vote: VoteView) -> str:
    added = _amounts(card, vote.add_usd, vote.add_tokens)
    standing = vote.standing and f"allow actions like it {vote.standing}"
    wishes = " and ".join(filter(None, [added and f"add {added}", "remember it" * vote.remember, standing]))
    line = f"{vote.by} approved, and would {wishes}" if wishes else f"{vote.by} approved"
    return visible_prose(f"{line}: “{' '.join(vote.comment.split())}”" if vote.comment else f"{line}.")


def what_is_added(card: CardView) -> str:
    """For "Approve and add ..."."""
    return "to payouts" if card.adds_to == "payout" else "budget"


def agreement_line(card: CardView) -> str:
    """What the next approver must know about the additions that others have asked for, if there are any."""
    if card.status != "pending" or not any(_amounts(card, vote.add_usd, vote.add_tokens) for vote in card.votes):
        return ""
    most = _amounts(
        card, min((vote.add_usd for vote in card.votes), key=Decimal), min(v.add_tokens for v in card.votes)
    )
    if not most:
        return "The smallest addition applies, so nothing will be added."
    return f"The smallest addition applies, so a plain Approve adds nothing. To add {most}, add that budget too."


def admin_line(card: CardView) -> str:
    if not card.needs_admin:
        return ""
    added = dollars(sum(Decimal(money.on_top_usd) for money in (card.cost_impact, card.cost_impact.payout) if money))
    is_unknown = card.cost_impact.payout and card.cost_impact.payout.needs_usd is None
    why = "the amount is not known" if is_unknown else f"it pays {added} on top"
    return f"Approving needs an admin who is among the approvers of {card.profile}: {why}."


def cost_is_a_reason(card: CardView) -> bool:
    return bool(card.cost_impact.payout) or not {"over_budget", "unbounded_cost", "overrun"}.isdisjoint(card.reasons)


def is_about_money(card: CardView) -> bool:
    """Otherwise its cost is a line of small print."""
    impact = card.cost_impact
    return cost_is_a_reason(card) or impact.unbounded or impact.needs_usd not in (None, "0.00")


def _amounts(card: CardView, usd: str, tokens: int) -> str:
    money = dollars(usd) + " for payouts" * (card.adds_to == "payout")
    return " and ".join([money] * (usd != "0.00") + [f"{tokens:,} tokens"] * bool(tokens))


def spend_line(spend: Spend, limits: LimitsView) -> str:
    """Confirmed, estimated and unpriced costs, told apart."""
    line = f"Spent {dollars(spend.settled_usd)} of {dollars(limits['max_cost_usd'])}"
    parts = (
        (spend.extra_usd, " plus {} approved on top"),
        (spend.estimated_usd, ", of which {} is estimated"),
        (spend.reserved_usd, "; {} more is reserved and unsettled"),
    )
    line += "".join(words.format(dollars(amount)) for amount, words in parts if amount != "0.00")
    unpriced = spend.unpriced_actions
    return line + (f"; {counted(unpriced, 'unpriced action')}." if unpriced else ".")


def payouts_line(spend: Spend) -> str:
    """Empty for a run that has paid out nothing."""
    paid, reserved = dollars(spend.payout_usd), dollars(spend.reserved_payout_usd)
    if spend.unknown_payouts:
        paid += f", plus {counted(spend.unknown_payouts, 'payout')} of unknown amount"
    if spend.reserved_payout_usd != "0.00":
        return f"Paid out {paid}; {reserved} more was allowed and is unsettled."
    return f"Paid out {paid}." if spend.payout_usd != "0.00" or spend.unknown_payouts else ""


def action_payout(action: ActionView) -> str:
    """Empty for an action that pays out nothing."""
    if not (action.payout_usd or action.payout_unknown):
        return ""
    amount = dollars(action.payout_usd) if action.payout_usd else "an unknown amount"
    if action.is_in_doubt:
        return f"May have paid out {amount}"
    return f"Paid out {amount}" if action.outcome else f"Asked to pay out {amount}"


def ending_line(run: RunView) -> str:
    """Why it stopped. An agent's word that it has finished is not passed on as a fact if it left work undone."""
    reason = STOP_REASONS[run.stop_reason] if run.stop_reason else ""
    if not run.left_undone:
        return reason
    undone = f"{counted(len(run.left_undone), 'write')} that an earlier run was still asking for"
    if run.stop_reason == "completed":
        return f"The agent said that it had finished, but it did not do {undone}."
    return f"{reason} It did not do {undone}."


def _usage_part(name: str, value: int | str) -> str:
    return f"{value:,} {name}" if isinstance(value, int) else f"{name} {value}"
