"""The edit rule: what an agent declared beside its arguments follows them when a person changes them.

An agent that sends `amount = 300` with `payout_usd = 300` means one figure. After an edit to 50 it may send either
payout, and the action is taken to pay 50. An edit to 5,000 is judged as 5,000.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from math import prod
from typing import Any

from approvals.enforcer.arguments.people import recipient_texts
from approvals.enforcer.intent import Intent
from approvals.enforcer.requests import ActionRequest, read_destination
from approvals.values.changes import ChangeFault, Path, is_same, number_in, pairs
from approvals.values.money import MAX_USD, NANOS_PER_USD, format_usd, parse_cents, parse_usd, show_usd
from approvals.values.recipients import parse_recipients

_MONEY_FIELDS = ("payout_usd", "max_cost_usd")
# The fields that a caller may work out afresh from the changed arguments. What they then say is checked with the card.
DERIVED_FIELDS = (
    *_MONEY_FIELDS,
    *("destination", "recipients", "environment"),
    *("body_bytes", "links", "idempotency_token"),
)

Interpret = Callable[[ActionRequest], Intent]
_Pair = tuple[Path, Any, Any]


def as_sent(request: ActionRequest) -> dict[str, Any]:
    """The fields that it states, as JSON, apart from the arguments and the justification."""
    money = {name: format_usd(one) for name in _MONEY_FIELDS if isinstance(one := getattr(request, name), int)}
    apart = {"arguments", "justification", "justification_follows", "destination", *money}
    fields = request.model_dump(exclude_defaults=True, exclude=apart)
    return fields | money | ({"destination": request.destination.text} if request.destination else {})


def is_in_cents(original: Intent, path: Path, value: Any) -> bool:
    """By a rule's `unit`, by its name, or because that is how it agrees with the payout that was declared."""
    name = next(part for part in reversed(path) if isinstance(part, str)).lower()
    rules = [rule for rule in original.rules.values() if rule.unit == "cents"]
    named = [source.lower() for rule in rules for source in (rule.payout_from, rule.cost_from) if source]
    is_the_payout = original.request.payout_usd and _read(parse_cents, value) == original.request.payout_usd
    return name.endswith("cents") or any(name == one.rpartition(".")[2] for one in named) or bool(is_the_payout)


def followed_fields(original: ActionRequest, arguments: Any, interpret: Interpret) -> dict[str, Any]:
    """The declared fields that change with the arguments, as JSON."""
    values = list(pairs(original.arguments, arguments))
    changed = [pair for pair in values if not is_same(*pair[1:])]
    undeclared = original.model_copy(update={"payout_usd": None, "max_cost_usd": None})
    before, after = interpret(undeclared), interpret(undeclared.model_copy(update={"arguments": arguments}))
    if after.payout is None and before.payout is not None:
        raise ChangeFault(changed[0][0], "must leave a payout of zero or more, such as 12.50")
    fields: dict[str, Any] = {}
    if declared := original.payout_usd:
        payout = after.payout if declared == before.payout else _payout(declared, values)
        fields["payout_usd"] = format_usd(payout or 0)
    if (declared_cost := original.max_cost_usd) and isinstance(declared_cost, int):
        is_about_a_payout = after.payout != before.payout or fields.get("payout_usd") != as_sent(original).get(
            "payout_usd"
        )
        cost = after.cost if declared_cost == before.cost else _cost(declared_cost, [] if is_about_a_payout else values)
        fields["max_cost_usd"] = format_usd(declared_cost if cost is None else cost)
    for path, old, new in changed:
        try:
            fields |= _followed_names(original, fields.get("recipients", original.recipients), old, new)
        except ValueError as fault:
            raise ChangeFault(path, str(fault)) from None
    return fields


def _payout(declared: int, values: list[_Pair]) -> int:
    amounts = _traced(declared, values)
    for path, old, _ in _risen(values):
        if path not in amounts:
            raise ChangeFault(
                path,
                f"cannot be raised from {old}: the agent declared a payout of {show_usd(declared)}, and nothing says "
                "how this changes it. Deny the card, with a comment that says what to ask for",
            )
    return max(amounts.values(), default=declared)


def _cost(declared: int, values: list[_Pair]) -> int:
    """A cost is only a bound, so it may simply grow with any other number that does."""
    amounts = _traced(declared, values)
    growth = prod(
        new / old if old > 0 else max(new, Decimal(1)) for path, old, new in _risen(values) if path not in amounts
    )
    return min(int(max(amounts.values(), default=declared) * growth), MAX_USD * NANOS_PER_USD)


def _traced(declared: int, values: list[_Pair]) -> dict[Path, int]:
    """The new amount in each argument that held the declared one."""
    amounts = {}
    for path, old, new in values:
        for parse in (parse_usd, parse_cents):
            if _read(parse, old) == declared:
                try:
                    amounts[path] = parse(new)
                except ValueError as fault:
                    raise ChangeFault(path, str(fault)) from None
    return amounts


def _risen(values: list[_Pair]) -> Iterator[tuple[Path, Decimal, Decimal]]:
    """A list that has changed length counts by the sum of its numbers, and by its length."""
    for path, old, new in values:
        sizes = [(number_in(old), number_in(new))]
        if isinstance(old, list) and isinstance(new, list):
            sizes = [(Decimal(len(old)), Decimal(len(new))), (_sum_of(old), _sum_of(new))]
        risen = ((path, one, other) for one, other in sizes if one is not None and other is not None and other > one)
        yield from [found] if (found := next(risen, None)) else []


def _sum_of(items: list[Any]) -> Decimal:
    return sum((number_in(value) or Decimal(0) for _, value, _ in pairs(items, items)), Decimal(0))


def _followed_names(original: ActionRequest, recipients: list[str] | None, old: Any, new: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if original.destination and _read(read_destination, old) == original.destination:
        fields["destination"] = read_destination(new).text
    if original.environment and isinstance(old, str) and old.strip().lower() == original.environment:
        fields["environment"] = new
    if recipients and (named := _read(_recipients_in, old)) and set(named) <= set(original.recipients or ()):
        fields["recipients"] = [one for one in recipients if one not in named] + _recipients_in(new)
    return fields


def _recipients_in(value: Any) -> list[str]:
    return parse_recipients(recipient_texts(value))


def _read(parse: Callable[[Any], Any], value: Any) -> Any:
    with suppress(ValueError):
        return parse(value)
    return None
