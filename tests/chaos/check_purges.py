"""What was purged is counted once."""


def wrong_totals(journal, store):
    totals = store.purged_totals.values()
    kept = sum(total.runs for total in totals), sum(total.cost for total in totals)
    if kept != (told := (len(journal.old_costs), sum(journal.old_costs))):
        yield f"the totals of purged runs and their cost are {kept}, and should be {told}"
