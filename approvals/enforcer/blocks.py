"""What the policy forbids outright."""

from approvals.enforcer.intent import Intent
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.verdicts import Deny


def forbidden(profile: Profile, intent: Intent) -> Deny | None:
    request, access = intent.request, intent.access
    if request.connection and request.connection.name not in profile.connections:
        return Deny(
            "blocked", "connections", f"The run's profile does not list the connection {request.connection.name}."
        )
    for place, rule in intent.rules.items():
        if rule.blocked and rule.where and intent.unread_because:
            return Deny("blocked", f"{place}.blocked", f"A block may apply: the request {intent.unread_because}.")
        if rule.blocked:
            return Deny("blocked", f"{place}.blocked", "This tool is blocked.")
    if intent.unreadable:
        return Deny("blocked", "tools", intent.unreadable)
    if found := next(filter(profile.blocked.touch, (*intent.destinations, *intent.other_spellings)), None):
        return Deny("blocked", "blocked", f"Its destination, {found.place}, is blocked.")
    if intent.commands and (found := next(filter(profile.blocked.touch, intent.commands.touched), None)):
        return Deny("blocked", "blocked", f"Its command reads or writes {found.place}, which is blocked.")
    for key, stated, allowed in (
        ("methods", request.method if intent.kind != "model" else None, profile.methods),
        ("credentials", request.credential, profile.credentials),
    ):
        if stated and access in allowed and not allowed[access].match(stated):
            return Deny("blocked", key, f"Its {key[:-1]} is not allowed for a {access}.")
    largest = profile.max_body_bytes.get(access)
    if largest is not None and (request.body_bytes or 0) > largest:
        return Deny("blocked", "max_body_bytes", f"Its body is larger than {largest:,} bytes.")
    # As an allow-list it cannot be passed by declaring an effect.
    if profile.unknown_tools == "deny" and intent.kind == "tool" and not intent.rules:
        return Deny("unknown_tool", "unknown_tools")
    if intent.unpriced_model and intent.cost is None and not intent.unbounded:
        return Deny("unpriced_model", "prices")
    return None
