"""A busy month in the store: agents' throughput against an empty one, the pages, and both at once."""

import asyncio
import itertools
from collections.abc import Iterator
from functools import partial

from approvals.service.service import Service
from tests.bench.agents import guarded_calls
from tests.bench.figures import Figure, Target, at_least, median_ms, ratio, under
from tests.bench.pages import Visit, load, median_load, sign_in_path, signed_in
from tests.bench.plan import Plan
from tests.bench.seed import Seeded, seed
from tests.bench.servers import Server, install
from tests.bench.threads import next_rng
from tests.bench.wire import Connection

_FULL = {"runs": 100_000, "actions": 1_000_000, "pending_cards": 1000, "long_run": 10_000}
_QUICK = {"runs": 1000, "actions": 10_000, "pending_cards": 20, "long_run": 200}
_INSIGHTS = "A month's insights"
# Quicker than anyone reads a page.
_BETWEEN_CLICKS_S = 0.5


async def measure(plan: Plan) -> list[Figure]:
    site, sizes = install(plan.folder()), plan.size(_FULL, _QUICK)
    with Service(site.environ) as service:
        pages = _pages(seed(service, **sizes))
    # Long enough for the pages to come round several times, however they are paced.
    link, seconds = sign_in_path(site), plan.size(12, 0.5)
    async with plan.server(site) as full, plan.server() as empty:
        with await signed_in(full, link) as browser:
            on_empty, on_full, meanwhile, clicks = await plan.interleave(
                partial(guarded_calls, empty, 16, plan.seconds),
                partial(guarded_calls, full, 16, plan.seconds),
                partial(_calls_while_browsing, full, browser, pages, seconds),
                partial(_clicks_among_calls, full, browser, pages, plan.size(3, 1)),
            )
            times = await plan.interleave(*(partial(median_load, browser, visits) for visits in pages.values()))
    stored = "{runs:,} runs, {actions:,} actions and {pending_cards:,} pending cards".format(**sizes)
    return [
        ratio(f"Guarded calls with {stored}, against an empty store", on_full, on_empty, at_least(0.9)),
        *(
            Figure(f"{name} on that store, median", samples, "ms", _target(name))
            for name, samples in zip(pages, times, strict=True)
        ),
        *(
            Figure(f"{name} at a human pace, beside 16 callers", [each[name] for each in clicks], "ms", _target(name))
            for name in pages
        ),
        ratio(
            "Guarded calls while one person loads those pages without pause, against nobody",
            meanwhile,
            on_full,
            at_least(0.85),
        ),
    ]


def _target(page: str) -> Target:
    return under(500 if page == _INSIGHTS else 50)


def _pages(seeded: Seeded) -> dict[str, Iterator[Visit]]:
    def any_of(section: str, ids: list[str]) -> Iterator[Visit]:
        return ((f"/{section}/{id}", id) for id in map(next_rng().choice, itertools.repeat(ids)))

    return {
        "The inbox": itertools.repeat(("/", "/cards/card_")),
        "A card's page": any_of("cards", seeded.pending_card_ids),
        "A run's page": any_of("runs", seeded.run_ids),
        "The longest run's page": any_of("runs", [seeded.long_run_id]),
        _INSIGHTS: itertools.repeat(("/insights", "code_review")),
    }


async def _calls_while_browsing(server: Server, browser: Connection, pages: dict, seconds: float) -> float:
    calls = asyncio.create_task(guarded_calls(server, 16, seconds))
    for visits in itertools.takewhile(lambda _: not calls.done(), itertools.cycle(pages.values())):
        await load(browser, visits)
    return await calls


async def _clicks_among_calls(server: Server, browser: Connection, pages: dict, turns: int) -> dict[str, float]:
    """Each page's median."""
    times = {name: [] for name in pages}

    async def click() -> None:
        for name in [*pages] * turns:
            await asyncio.sleep(_BETWEEN_CLICKS_S)
            times[name].append(await load(browser, pages[name]))

    clicks = asyncio.create_task(click())
    while not clicks.done():
        await guarded_calls(server, 16, 3)
    await clicks
    return {name: median_ms(seconds) for name, seconds in times.items()}
