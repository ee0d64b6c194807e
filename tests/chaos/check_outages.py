"""Whatever is done to the database, callers are answered in time, and service comes back in time."""

from bisect import bisect

PROMISED_S = 10


def slow_answers(journal, _store):
    for told in [*journal.exchanges, *journal.visits]:
        if told.received - told.sent > PROMISED_S:
            yield f"{told.received - told.sent:.1f} s passed before {told}"


def slow_recoveries(journal, _store):
    for fault in journal.faults:
        if fault.served - fault.mended > PROMISED_S:
            yield f"service took {fault.served - fault.mended:.1f} s to come back after {fault}"
    beginnings = [fault.began for fault in journal.faults]
    for told in [*journal.exchanges, *journal.visits]:
        if told.status == 503:
            earlier = bisect(beginnings, told.received)
            if not earlier or told.sent > journal.faults[earlier - 1].mended + PROMISED_S:
                yield f"no fault explains {told}"
