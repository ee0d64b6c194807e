"""What a model call costs: by the policy's `[prices]`, or else by the table that genai-prices ships."""

import re
from collections.abc import Mapping
from enum import IntEnum
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple

from approvals.enforcer.policy.model import Price
from approvals.enforcer.price_table import Rates, Tiers, listing
from approvals.enforcer.usage import Counts, Usage
from approvals.values.durations import MINUTE_MS
from approvals.values.money import NANOS_PER_USD

# What a thousand uses are taken to cost where no price is known, in dollars.
_ASSUMED_FEES = {"web_searches": 25, "file_searches": 3, "containers": 50}
_ASSUMED_12H_FACTOR = Fraction(5, 2)
# Anthropic's surcharge on tokens that are kept inside the United States.
_US_ONLY_FACTOR = Fraction(11, 10)
# A model's name must not pass for that of a model at a local server, which may be free.
_WITH_PORT = re.compile(r"[^/]+:\d+/")


class Certainty(IntEnum):
    EXACT = 0
    ESTIMATE = 1
    # Something in it may be billed at a higher price, which is not known.
    FLOOR = 2


class Cost(NamedTuple):
    nanos: int
    certainty: Certainty


def price(prices: Mapping[str, Price], names: tuple[str, ...], usage: Usage, now_ms: int) -> Cost | None:
    """None where no price is known. `names` are the model's, as it answered and as it was asked for."""
    names, minute = tuple(map(str.lower, names)), now_ms // MINUTE_MS
    total = _price_counts(prices, names, usage, usage, minute)
    if total is None or not usage.inner_calls:
        return total
    costs = [total]
    for call in usage.inner_calls:
        # Only the model that was asked for runs in the tier that was asked for.
        terms = usage if call.model in (None, *names) else usage.model_copy(update={"speed": None})
        costs.append(_price_counts(prices, names, call, terms, minute) or Cost(0, Certainty.FLOOR))
    return Cost(sum(cost.nanos for cost in costs), max(cost.certainty for cost in costs))


def _price_counts(
    prices: Mapping[str, Price], names: tuple[str, ...], counts: Counts, terms: Usage, minute: int
) -> Cost | None:
    if counts.model in (None, *names):
        return _price_as(prices, names, counts, terms, minute)
    if cost := _price_as(prices, (str(counts.model),), counts, terms, minute):
        return cost
    # Another model that has no price is taken to cost at least what the call's own does.
    cost = _price_as(prices, names, counts, terms, minute)
    return cost and cost._replace(certainty=Certainty.FLOOR)


def _price_as(
    prices: Mapping[str, Price], names: tuple[str, ...], counts: Counts, terms: Usage, minute: int
) -> Cost | None:
    tiers: Tiers = tuple((name, tier) for name in ("service_tier", "speed") if (tier := getattr(terms, name)))
    # Standard prices are the most that a flex call can cost.
    unknown_tier = Certainty.ESTIMATE if tiers == (("service_tier", "flex"),) else Certainty.FLOOR
    factor: Fraction | int = 1
    certainty = Certainty.EXACT
    if own := _own_price(prices, names, terms.provider):
        rates = own.rates
        if any(getattr(counts, fee) and fee not in rates for fee in _ASSUMED_FEES):
            listed = listing(names, terms.provider, (), minute)
            rates = {fee: rate for fee, rate in (listed.rates(0) if listed else {}).items() if fee in _ASSUMED_FEES}
            rates |= own.rates
        for tier in tiers:
            if stated := own.tier_factors.get(tier[1]):
                factor *= Fraction(str(stated))
            else:
                usual = _listed_factor(names, terms.provider, (tier,), minute)
                factor, certainty = factor * (usual or 1), max(certainty, Certainty.ESTIMATE if usual else unknown_tier)
    elif listed := listing(names, terms.provider, tiers, minute):
        rates = listed.rates(counts.input_tokens)
        certainty = Certainty(not listed.exact) if listed.prices_tiers else unknown_tier
    else:
        return None
    if terms.inference_geo == "us":
        factor *= _US_ONLY_FACTOR
    elif terms.inference_geo:
        certainty = Certainty.FLOOR
    millionths = _tokens(counts, rates) * factor + _fees(counts, rates)
    return Cost(-(-millionths // 10**6), max(certainty, _certainty_of(counts, rates)))


def _own_price(prices: Mapping[str, Price], names: tuple[str, ...], provider: str | None) -> Price | None:
    """An exact name wins, and then the first pattern that fits. A name may begin with its host and a slash."""
    if not prices:
        return None
    if provider:
        host = provider.partition("://")[2].partition("/")[0] or provider
        names = (*(f"{host}/{name}" for name in names), *(name for name in names if not _WITH_PORT.match(name)))
    exact = (prices[name] for name in names if name in prices)
    fitting = (prices[pattern] for pattern in prices if any(fnmatchcase(name, pattern) for name in names))
    return next(exact, None) or next(fitting, None)


def _listed_factor(names: tuple[str, ...], provider: str | None, tiers: Tiers, minute: int) -> Fraction | None:
    """How a tier changes the table's price for this model."""
    standard, tiered = listing(names, provider, (), minute), listing(names, provider, tiers, minute)
    if standard and tiered and tiered.prices_tiers and (base := standard.rates(0).get("output_tokens")):
        return Fraction(tiered.rates(0)["output_tokens"], base)
    return None


def _tokens(counts: Counts, rates: Rates) -> int:
    """A kind of token that has no rate costs as its wider kind."""
    fresh, output = rates.get("input_tokens", 0), rates.get("output_tokens", 0)
    write = rates.get("cache_write_tokens", fresh)
    uncached = counts.input_tokens - counts.cache_read_tokens - counts.cache_write_tokens
    audio = min(uncached, counts.input_audio_tokens)
    total = (
        (uncached - audio) * fresh
        + audio * rates.get("input_audio_tokens", fresh)
        + counts.cache_read_tokens * rates.get("cache_read_tokens", fresh)
        + (counts.cache_write_tokens - counts.cache_write_1h_tokens - counts.cache_write_12h_tokens) * write
        + counts.cache_write_1h_tokens * rates.get("cache_write_1h_tokens", write)
        + (counts.output_tokens - counts.output_audio_tokens) * output
        + counts.output_audio_tokens * rates.get("output_audio_tokens", output)
    )
    if counts.cache_write_12h_tokens:
        total += counts.cache_write_12h_tokens * rates.get("cache_write_12h_tokens", int(fresh * _ASSUMED_12H_FACTOR))
    return total


def _fees(counts: Counts, rates: Rates) -> int:
    total = rates.get("calls", 0)
    for fee, assumed in _ASSUMED_FEES.items():
        if uses := getattr(counts, fee):
            total += uses * rates.get(fee, assumed * NANOS_PER_USD * 1000)
    return total


def _certainty_of(counts: Counts, rates: Rates) -> Certainty:
    if counts.output_audio_tokens and "output_audio_tokens" not in rates:
        return Certainty.FLOOR
    assumed = ("input_audio_tokens", "cache_write_12h_tokens", *_ASSUMED_FEES)
    if any(getattr(counts, name) and name not in rates for name in assumed):
        return Certainty.ESTIMATE
    # No provider's counts say how much of the audio was cached.
    return Certainty.ESTIMATE if counts.input_audio_tokens and counts.cache_read_tokens else Certainty.EXACT
