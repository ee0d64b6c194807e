"""What a model call costs: by the policy's `[prices]`, or else by the table that genai-prices ships."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from approvals.enforcer.money import to_nanos
from approvals.enforcer.policy import Price
from approvals.enforcer.requests import Usage

_WITH_PROVIDER = re.compile(r"([a-z-]+)[:/](.+)")


def price(prices: Mapping[str, Price], model: str, usage: Usage) -> int | None:
    """The cost in billionths of a dollar, or None where no price is known."""
    model = model.lower()
    own = prices.get(model) or next((prices[name] for name in prices if fnmatchcase(model, name)), None)
    return _by_policy(own, usage) if own else _by_table(model, usage)


def is_priced(prices: Mapping[str, Price], model: str) -> bool:
    return price(prices, model, Usage(input_tokens=1, output_tokens=1)) is not None


def _by_policy(rates: Price, usage: Usage) -> int:
    def rate(*stated: int | None) -> int:
        return next((rate for rate in stated if rate is not None), rates.input_usd_per_million)

    fresh_tokens = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    millionths = (
        fresh_tokens * rates.input_usd_per_million
        + usage.output_tokens * rates.output_usd_per_million
        + usage.cache_read_tokens * rate(rates.cache_read_usd_per_million)
        + (usage.cache_write_tokens - usage.cache_write_1h_tokens) * rate(rates.cache_write_usd_per_million)
        + usage.cache_write_1h_tokens * rate(rates.cache_write_1h_usd_per_million, rates.cache_write_usd_per_million)
    )
    return -(-millionths // 10**6)


def _by_table(model: str, usage: Usage) -> int | None:
    import genai_prices  # Slow to load, and many installations never price a model.

    counts = genai_prices.Usage(**{name: count for name, count in vars(usage).items() if count})
    prefixed = _WITH_PROVIDER.fullmatch(model)
    readings = [(model, None), *([(prefixed[2], prefixed[1]), (prefixed[2], None)] if prefixed else [])]
    for name, provider in readings:
        try:
            cost = to_nanos(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
        except LookupError:
            continue
        # The table lists some models with no price at all, and an unknown cost is never zero.
        return cost if cost or not usage.total else None
    return None
