"""The lines and facts that every channel's messages share."""

from collections.abc import Iterable, Mapping

from approvals.enforcer.codes import STOP_REASONS
from approvals.service.views import wording
from approvals.service.views.accounts import account_title
from approvals.service.views.cards import CardView
from approvals.service.views.handoff import Handoff
from approvals.service.views.runs import RunView
from approvals.service.views.wording import calls_line, money_facts, payouts_line, spend_line, visible_facts
from approvals.values.text import inert_name, shorten, visible_line


def reason_titles(card: CardView) -> str:
    return visible_line(", ".join(wording.reason_titles(card).values())) or "Edited"


def card_line(card: CardView) -> str:
    by = f" by {inert_name(card.sub_agent)}" if card.sub_agent else ""
    accounts = ", ".join(account_title(account, inert_name) for account in card.accounts[:2])
    of_accounts = f" for {shorten(accounts, 100)}" if accounts else ""
    return f"{inert_name(card.action.name)}{by} ({reason_titles(card)}){of_accounts}"


def stopped_line(run: RunView) -> str:
    return f"A run of {inert_name(run.key)} stopped before it had finished"


def circumstances(card: CardView, recent_calls: Iterable[str], asker: Mapping[str, str]) -> dict[str, str]:
    """What a message says after the action itself. A channel that is short of room passes shortened parts."""
    facts = {
        "Earlier": " ".join(map(wording.earlier_write_line, card.earlier_writes)),
        **money_facts(card),
        "Calls so far": calls_line(card),
        "Last calls": "; ".join(recent_calls),
        **asker,
        "The agent's own claim": card.justification,
    }
    return visible_facts(facts)


def run_facts(run: RunView) -> dict[str, str]:
    facts = {"Key": run.key, "Process": run.process, "Task": run.task_id, "Purpose": run.purpose}
    return visible_facts(facts)


def handoff_facts(handoff: Handoff) -> dict[str, str]:
    actions = f"{handoff.used.actions:,} of {handoff.limits['max_actions']:,} actions."
    facts = {
        "Stopped": handoff.stop_reason and STOP_REASONS[handoff.stop_reason],
        "Used": f"{actions} {spend_line(handoff.spend, handoff.limits)}",
        "Payouts": payouts_line(handoff.spend),
        "Still asking for": ", ".join(work.name for work in handoff.asking),
        "Not safe to repeat": " ".join(handoff.not_safe_to_repeat),
        "The agent's own note": handoff.note,
        "Recommended": handoff.recommended.reasoning,
    }
    return visible_facts(facts)
