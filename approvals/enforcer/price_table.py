"""The prices that genai-prices ships, as whole numbers. The library's own sum takes as long as a whole decision."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from approvals.values.money import to_nanos

# Billionths of a dollar for a million of each of `Usage`'s counts, or of calls.
Rates = dict[str, int]
Tiers = tuple[tuple[str, str], ...]

_WITH_PROVIDER = re.compile(r"([\w-]+)[:/](.+)")
_TOKENS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "input_audio", "output_audio")
_PER_THOUSAND = {"web_searches": "web_searches", "file_searches": "storage_searches", "calls": "requests"}
_KEYS = {f"{kind}_tokens": (f"{kind}_mtok", 1) for kind in _TOKENS}
_KEYS |= {name: (f"{key}_kcount", 1000) for name, key in _PER_THOUSAND.items()}
# Kinds of token that some models price apart, and that `Usage` does not count.
_UNCOUNTED = ("input_image", "input_video", "output_image", "output_video", "output_reasoning", "output_citation")


class Listing(NamedTuple):
    # The rates for prompts above each size, largest first.
    by_size: list[tuple[int, Rates]]
    # Whether the table knows the price of the tiers asked about, and whether this is all that would be billed.
    prices_tiers: bool
    exact: bool

    def rates(self, input_tokens: int) -> Rates:
        return next(rates for size, rates in self.by_size if input_tokens > size)


@lru_cache(maxsize=1024)
def listing(names: tuple[str, ...], provider: str | None, tiers: Tiers, minute: int) -> Listing | None:
    """For the first of a model's names that is listed. Some prices change with the date or the hour."""
    import genai_prices  # Slow to load, and many installations never price a model.

    at = datetime.fromtimestamp(minute * 60, UTC)
    host = provider and _provider_id(provider)
    for name, provider_id in _readings(names, host):
        try:
            standard, tiered = (
                genai_prices.calc_price(
                    genai_prices.Usage(), name, provider_id=provider_id, genai_request_timestamp=at, price_context=asked
                ).model_price
                for asked in ({}, dict(tiers))
            )
        except LookupError:
            continue
        by_size = _by_size(tiered)
        # The table lists some models with no price at all, and an unknown cost is never zero.
        if any(by_size[0][1].values()):
            uncounted = any(getattr(tiered, f"{kind}_mtok") for kind in _UNCOUNTED)
            return Listing(by_size, not tiers or tiered != standard, host in (None, provider_id) and not uncounted)
    return None


def _provider_id(provider: str) -> str | None:
    """None for a host that the table does not know, such as a proxy. The model's own maker is then assumed."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    known = get_snapshot().providers
    by_url = next((each for each in known if re.match(each.api_pattern, provider)), None)
    found = by_url if "://" in provider else find_provider_by_id(known, provider)
    return found.id if found else None


def _readings(names: tuple[str, ...], host: str | None) -> Iterator[tuple[str, str | None]]:
    # With this ending OpenRouter searches first, for a fee that is counted apart.
    names = tuple(name.removesuffix(":online") for name in names)
    prefixed = [match for name in names if (match := _WITH_PROVIDER.fullmatch(name))]
    yield from ((name, host) for name in (*names, *(match[2] for match in prefixed)) if host)
    yield from ((match[2], match[1]) for match in prefixed)
    yield from ((name, None) for name in (*names, *(match[2] for match in prefixed)))
    # The table cannot tell the maker of these by their names.
    yield from ((name, "openai") for name in names if name.startswith("text-embedding-"))


def _by_size(listed: Any) -> list[tuple[int, Rates]]:
    stated = {name: (rate, scale) for name, (key, scale) in _KEYS.items() if (rate := getattr(listed, key)) is not None}
    sizes = {-1, *(tier.start for rate, _ in stated.values() for tier in getattr(rate, "tiers", ()))}
    return [
        (size, {name: _rate_above(rate, size) * scale for name, (rate, scale) in stated.items()})
        for size in sorted(sizes, reverse=True)
    ]


def _rate_above(rate: Any, size: int) -> int:
    if not isinstance(rate, Decimal):
        rate = next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base)
    return to_nanos(rate)
