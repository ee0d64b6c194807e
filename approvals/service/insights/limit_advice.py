"""Advice on a profile's limits and its deadline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from approvals.enforcer.policy.model import Profile
from approvals.service.grants.recommend import AMPLE_TO_ANSWER_MS
from approvals.service.insights.advice import Advice, Value
from approvals.service.insights.evidence import Evidence
from approvals.service.insights.sample import Sample
from approvals.values.durations import MAX_DURATION_MS, MINUTE_MS, SECOND_MS, show_duration
from approvals.values.fields import MAX_COUNT
from approvals.values.money import MAX_USD, NANOS_PER_USD, format_usd, rounded_usd

ENOUGH_RUNS = 20
ENOUGH_CARDS = 5

# A run that meets a limit more often than this says that the limit is too low.
_TOO_OFTEN = 0.05


@dataclass(frozen=True)
class _Limit:
    key: str
    stop_reason: str
    unit: int
    most: int
    show: Callable[[int], str]
    write: Callable[[int], Value]

    def rounded(self, amount: int) -> int:
        """Up, to two digits of its unit."""
        units = -(-amount // self.unit)
        step: int = 10 ** max(0, len(str(units)) - 2)
        return min(-(-units // step) * step * self.unit, self.most)


def _whole_seconds(duration_ms: int) -> str:
    return show_duration(-(-duration_ms // SECOND_MS) * SECOND_MS)


_ACTIONS = _Limit("max_actions", "action_limit", 1, MAX_COUNT, "{:,} actions".format, int)
_TIME = _Limit("max_time", "time_limit", MINUTE_MS, MAX_DURATION_MS, _whole_seconds, show_duration)
_COST = _Limit("max_cost_usd", "cost_limit", NANOS_PER_USD // 100, MAX_USD * NANOS_PER_USD, rounded_usd, format_usd)


def about_limits(profile: Profile, evidence: Evidence) -> Iterator[Advice]:
    missed = list(_missed_deadlines(profile, evidence))
    yield from missed
    if evidence.costs.size < ENOUGH_RUNS:
        yield Advice(f"Its limits are left alone until {ENOUGH_RUNS} runs have ended.")
        return
    counts = (profile.max_model_calls, profile.max_tool_calls, profile.max_side_effects)
    caps = [cap or 0 for cap in (*counts, *(rule.max_calls for rule in profile.tools))]
    yield from _fit(_ACTIONS, profile, evidence, evidence.actions, floor=max(1, *caps))
    if not missed:
        to_answer = max(AMPLE_TO_ANSWER_MS, evidence.cards.tail_answer_ms or 0) + (profile.escalate_after or 0)
        # Cards that expire need their time, however quick the runs without one are.
        floor = profile.max_time if evidence.cards.expired else 0
        yield from _fit(_TIME, profile, evidence, evidence.durations, room=to_answer, floor=floor)
    if (stopped := evidence.stops["payout_limit"]) > evidence.costs.size * _TOO_OFTEN:
        yield Advice(f"max_payout_usd or daily_payout_usd stopped {stopped:,} of {evidence.costs.size:,} runs.")
    if evidence.costs.most:
        over_budget = any("max_cost_usd" in asked.sources for asked in evidence.asked.values())
        floor = profile.max_cost_usd if over_budget else 0
        yield from _fit(_COST, profile, evidence, evidence.costs, room=evidence.largest_reservation, floor=floor)


def _fit(
    limit: _Limit, profile: Profile, evidence: Evidence, used: Sample, *, room: int = 0, floor: int = 0
) -> Iterator[Advice]:
    """Half as much again as 99 runs in 100 used, and `room` for what is reserved or waited for on top of it."""
    now, usual, stopped = getattr(profile, limit.key), used.percentile(99), evidence.stops[limit.stop_reason]
    fitted = limit.rounded(max(usual + usual // 2 + room, floor))
    seen = f"99% of runs took at most {limit.show(usual)}, and {limit.key} was {limit.show(now)}"
    if (still := evidence.stops_at_present_limit[limit.stop_reason]) > used.size * _TOO_OFTEN:
        why = f"{limit.key} stopped {still:,} of {used.size:,} runs. Raise it only if they were doing useful work."
        if (raised := limit.rounded(max(2 * now, fitted))) > now:
            yield Advice(why, {limit.key: limit.write(raised)})
    elif usual > now and fitted > now:
        yield Advice(f"{seen}.", {limit.key: limit.write(fitted)})
    elif fitted < now and not stopped:
        yield Advice(f"{seen}.", {limit.key: limit.write(fitted)}, tightens=True)


def _missed_deadlines(profile: Profile, evidence: Evidence) -> Iterator[Advice]:
    cards = evidence.cards
    ended = cards.approved + cards.denied + evidence.expired_at_present_limit
    if ended < ENOUGH_CARDS or 2 * evidence.expired_at_present_limit <= ended:
        return
    why = f"Approvers usually miss the deadline: {evidence.expired_at_present_limit:,} of {ended:,} cards expired."
    if cards.median_answer_ms is not None:
        why += f" Half of the answers came within {_whole_seconds(cards.median_answer_ms)}."
    longer = _TIME.rounded(max(2 * profile.max_time, AMPLE_TO_ANSWER_MS))
    yield Advice(f"{why} Allow more time, or ask a second group with escalate_to.", {"max_time": show_duration(longer)})
