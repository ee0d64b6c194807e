"""Identical writes: none is skipped that was not done, and none is done twice unasked."""

from bisect import bisect

from tests.chaos.stored import grouped

_ABOUT_A_REPEAT = {"repeated_side_effect", "ambiguous_retry"}


def _identical(journal, store, name):
    """The actions of each task that have this name and the same arguments, in the order in which they were made."""
    asks = journal.asks()
    named = [action for action in store.actions.values() if action.name == name and action.id in asks]
    return grouped(named, lambda action: (action.run.task_id, asks[action.id].request.body["arguments"]["item"]))


def miscounted_writes(journal, store):
    """In each opening of a task, the first n identical notes are already done if n succeeded before, and no other."""
    roots = (told.request for told in journal.answered("open") if "within" not in told.request.body)
    opened = grouped(roots, lambda request: request.body["task_id"])
    openings = {task_id: sorted({each.first_sent for each in requests}) for task_id, requests in opened.items()}
    asks, unclear = journal.asks(), _tasks_with_stragglers(journal, store, openings)
    # A card whose reply was lost, and whose doubt was then cleared up, cannot be placed in an opening.
    unheard = (action for action in store.actions.values() if action.name == "note" and action.id not in asks)
    unclear |= {note.run.task_id for note in unheard if (note.denial or {}).get("source") == "doubt_cleared"}
    for (task_id, _), notes in _identical(journal, store, "note").items():
        done = []
        by_opening = grouped(notes, lambda note, moments=openings[task_id]: bisect(moments, asks[note.id].received))
        for _, of_opening in sorted(by_opening.items()) if task_id not in unclear else ():
            # A card about a doubt ends as already done when that turns out a success, in whichever opening.
            if not any((note.denial or {}).get("source") == "doubt_cleared" for note in of_opening):
                yield from _miscounted(of_opening, [*done])
            done += [note.reference for note in of_opening if note.charge and note.charge["outcome"] == "succeeded"]


def _miscounted(notes, references):
    if any(note.run.above for note in notes):
        # Ids give the order within one run only, so across children only the totals can be checked.
        notes = sorted(notes, key=lambda note: (note.denial or {}).get("code") != "already_done")
    for note in notes:
        if note.denial and note.denial["code"] == "already_done":
            if not references:
                yield f"{note.id} was skipped, though every note that had succeeded was accounted for"
            elif note.denial.get("reference") in references:
                references.remove(note.denial.get("reference"))
            else:
                yield f"{note.id} has the reference {note.denial.get('reference')}, and not one of {references}"
        elif references and (note.allowed_ms or note.card_id):
            yield f"{note.id} was let through, though {references} had succeeded before"


def _tasks_with_stragglers(journal, store, openings):
    """A request that is repeated late can be judged afresh while its task is being opened, on either side of that."""
    unclear, answers = set(), {}
    for told in journal.answered("ask"):
        if told.request.body["name"] == "note" and (run := store.runs.get(told.request.target)):
            moments, answer = openings[run.task_id], (told.reply.action_id, told.outcome == "already_done")
            if bisect(moments, told.request.first_sent) == bisect(moments, told.received):
                answers.setdefault(told.request.key, set()).add(answer)
            elif answer not in answers.get(told.request.key, ()) and not _only_reports(told, store):
                unclear.add(run.task_id)
    return unclear


def _only_reports(told, store):
    """The repeat of a request that was allowed is told what became of it."""
    action = store.actions.get(told.reply.action_id)
    return action and action.charge


def unasked_repeats(journal, store):
    """A payment that follows an identical one which has happened, or may have, needs a card that says so."""
    settlements, approvals = journal.settlements(), journal.approvals()
    for payments in _identical(journal, store, "pay").values():
        paid, in_doubt = [], []
        for payment in sorted((each for each in payments if each.allowed_ms), key=lambda each: each.allowed_ms):
            reasons = approvals[payment.card_id].reasons if payment.card_id in approvals else []
            if (paid or in_doubt) and _ABOUT_A_REPEAT.isdisjoint(reasons):
                yield f"{payment.id} was allowed after {paid + in_doubt}, with no card for a repeat"
            # A person who approves another attempt has answered for the doubts so far.
            in_doubt = [] if "ambiguous_retry" in reasons else in_doubt
            outcomes = {told.request.body["outcome"] for told in settlements.get(payment.id, [])}
            if outcomes.isdisjoint({"failed", "not_executed"}):
                (paid if outcomes == {"succeeded"} else in_doubt).append(payment.id)
