"""Whether the people, keys and channels in the database can do what the policy expects of them."""

from collections.abc import Iterator

from approvals.cli.checks.finding import Finding
from approvals.enforcer.policy.budgets import OWNER
from approvals.service.context import Db
from approvals.service.notifications.channels import channel_health
from approvals.service.notifications.deciders import is_unanswerable
from approvals.service.people_and_keys.keys import list_keys
from approvals.service.people_and_keys.links import needs_setup
from approvals.service.people_and_keys.team import keys_lacking_an_owner, list_approver_counts
from approvals.service.permissions.callers import Operator
from approvals.values.text import counted


def about_people(db: Db) -> Iterator[Finding]:
    if needs_setup(db):
        how = "Run `approvals users add EMAIL --role admin`, then `approvals users invite EMAIL`, and open the link."
        yield Finding("fault", "admin", f"No admin has signed in. {how}")
    else:
        yield Finding("ok", "admin", "There is an admin who can sign in.")


def about_deliveries(db: Db) -> Iterator[Finding]:
    for channel in channel_health(db, Operator()):
        if channel.problem:
            how = "Mend that, then send again from a card's page what has failed."
            yield Finding("fault", "deliveries", f"{channel.name}: {channel.problem.rstrip('.')}. {how}")


def about_approvers(db: Db) -> Iterator[Finding]:
    for name, budget in db.context.policy.budgets.items():
        if is_unanswerable(db, name):
            how = _how_to_add(budget.approvers) if budget.approvers else "It names no approvers, so it needs an admin."
            yield Finding("fault", "approvers", f"Nobody can answer for the budget {name}, or top it up. {how}")
    for count in list_approver_counts(db, Operator()):
        name, profile, people, needed = count.name, count.profile, count.deciders, count.quorum
        # A shadow profile files no cards.
        if profile.shadow:
            continue
        how = _how_to_add(profile.approvers)
        if not count.is_short:
            yield Finding("ok", "approvers", f"{name} has {counted(people, 'approver')}.")
        elif count.once_escalated >= needed:
            waiting = f"Cards that need {needed} approvals" if people else "Its cards"
            who = f"{name} has {counted(people, 'approver')}, and {count.once_escalated} once escalated"
            yield Finding("warning", "approvers", f"{who}. {waiting} wait until they escalate. {how}")
        elif count.once_escalated:
            can = f"only {count.once_escalated} can answer" + " once escalated" * (count.once_escalated > people)
            yield Finding("fault", "approvers", f"{name} has a quorum of {needed}, but {can}. {how}")
        else:
            yield Finding("fault", "approvers", f"Nobody can answer the cards of {name}. {how}")
        if profile.approvers and profile.escalate_to and count.once_escalated == people:
            yield Finding("warning", "approvers", f"{name} escalates to nobody new. {_how_to_add(profile.escalate_to)}")


def _how_to_add(groups: list[str] | None) -> str:
    group = next((f" --group {name}" for name in groups or () if name != OWNER), "")
    if groups and not group:
        return "Name a group beside owner in the policy."
    return f"Run `approvals users add EMAIL --role approver{group}`, or `users set` for someone who is known."


def about_keys(db: Db) -> Iterator[Finding]:
    keys, profiles = list_keys(db, Operator()), db.context.policy.profiles
    stranded = {key.name: missing for key in keys if (missing := [one for one in key.profiles if one not in profiles])}
    for name, missing in stranded.items():
        how = f"Add it there, or run `approvals keys revoke {name}` and create the key again."
        yield Finding("fault", "keys", f"{name} may open {', '.join(missing)}, which the policy does not have. {how}")
    for key, profile in keys_lacking_an_owner(db, Operator()):
        how = f"Run `approvals users add {key.owner} --role approver`." if key.owner else "Create it with --owner."
        lack = f"its owner {key.owner} is not an approver" if key.owner else "it has no owner"
        yield Finding("warning", "keys", f"{profile} asks the owner of {key.name}, but {lack}. {how}")
    if not keys:
        yield Finding("warning", "keys", "No agent has a key. Run `approvals keys create NAME`.")
    elif not stranded:
        yield Finding("ok", "keys", f"{counted(len(keys), 'key')}, with profiles that the policy has.")
