"""The request on a card, which keeps it masked whether or not its profile keeps requests."""

from typing import Any

from approvals.enforcer.intent import Intent, interpret
from approvals.enforcer.policy.model import ToolRule
from approvals.enforcer.requests import ActionRequest
from approvals.service.masking import PLAIN_MASK, has_mask, with_plain_masks
from approvals.service.replay.differences import Comparison
from approvals.service.replay.report import Doubt
from approvals.store.tables.cards import Card, CardArguments
from approvals.values.changes import merged

_FINDINGS = {"destructive", "publishes"}


def request_on_card(
    comparison: Comparison, card: Card, stored: CardArguments | None, digest: str, now_ms: int
) -> ActionRequest | Doubt:
    """`digest` says whether it is the request as the agent first sent it, or as a person edited it."""
    if stored is None or stored.request is None:
        return Doubt("purged")
    body: dict[str, Any] = stored.request.fields | {"arguments": stored.arguments}
    if edit := stored.edit:
        is_original = stored.request.digest.startswith(digest)
        body |= {"arguments": merged(stored.arguments, edit.before)} if is_original else edit.followed
    if not has_mask(body):
        return ActionRequest.model_validate(body)
    try:
        request = ActionRequest.model_validate(with_plain_masks(body))
    except ValueError:
        return Doubt("masked")
    intent = interpret(comparison.old, comparison.old_profile, request, now_ms)
    found = {finding.reason for finding in intent.findings} - intent.waived
    rules = comparison.of_tool(request.name).all_rules
    is_read = names_a_masked_value(intent) or reads_a_masked_value(rules, request)
    return Doubt("masked") if is_read or found != _FINDINGS.intersection(card.concerns.sources) else request


def names_a_masked_value(intent: Intent) -> bool:
    named = (intent.request.name, *intent.recipients, *(place.place for place in intent.destinations))
    return any(PLAIN_MASK in text for text in named)


def reads_a_masked_value(rules: list[ToolRule], request: ActionRequest) -> bool:
    """Whether a rule's `where` or an amount looks at an argument with a secret in it."""
    names = (name for rule in rules for name in (*rule.where, rule.cost_from, rule.payout_from) if name)
    read = {name.lower().partition(".")[0] for name in names}
    arguments = request.arguments if isinstance(request.arguments, dict) else dict.fromkeys(read, request.arguments)
    return any(PLAIN_MASK in repr(value) for name, value in arguments.items() if name.lower().partition(".")[0] in read)
