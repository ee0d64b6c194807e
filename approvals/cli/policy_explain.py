"""`approvals policy explain`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from approvals.adapters.claude_code.tools import action_fields, is_built_in
from approvals.cli.output import json_option, note, print_facts, print_json
from approvals.clock import Clock
from approvals.enforcer.explain import Explanation, explain
from approvals.enforcer.policy.model import Policy, Profile
from approvals.enforcer.requests import ActionRequest
from approvals.service.inputs import Opening, parse, parse_form
from approvals.service.policy_file import load_policy
from approvals.service.views.wording import dollars
from approvals.values.durations import show_duration, to_seconds
from approvals.values.fields import safe_name
from approvals.values.money import format_usd

_DECISIONS = {
    "allow": "allow: it goes ahead.",
    "ask": "ask: it waits on a card.",
    "deny": "deny: it is refused, and the run goes on.",
    "stop": "stop: it is refused, and the run ends.",
}


@click.command("explain")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("name")
@click.option("--profile", "profile_name", metavar="NAME", help="[default: default, or the only one]")
@click.option(
    "--hook", is_flag=True, help="Describe the call as `approvals hook` would, for Claude Code in this folder."
)
@click.option("--kind", metavar="tool|model|poll")
@click.option("--effect", metavar="read|write|message")
@click.option("--destination", metavar="HOST|URL|PATH")
@click.option("--recipient", "recipients", multiple=True, help="Repeat for more.")
@click.option("--arguments", metavar="JSON", help="""The tool's arguments, such as '{"amount": 300}'.""")
@click.option("--max-cost-usd", metavar="AMOUNT")
@click.option("--environment", metavar="NAME")
@click.option("--method", metavar="METHOD")
@click.option("--credential", metavar="ID")
@click.option("--body-bytes", metavar="N")
@click.option("--model", metavar="NAME")
@click.option("--max-tokens", metavar="N")
@click.option(
    "--task-recipient", "task_recipients", multiple=True, help="Named when the run is opened. Repeat for more."
)
@json_option
def explain_command(
    file: Path, profile_name: str | None, task_recipients: tuple[str, ...], hook: bool, as_json: bool, **fields: Any
) -> None:
    """Show what an action would get, and why. NAME is taken as the first action of a fresh run.

    The options are the fields that an agent would send. Nothing that approvers have had remembered is counted.
    """
    policy = load_policy(file).policy
    profile = _profile(policy, profile_name)
    if task_recipients and not profile.task_recipients:
        raise click.ClickException("--task-recipient needs task_recipients = true in the profile")
    named = parse(Opening, {"recipients": [*task_recipients]}).recipients or []
    fields |= {"recipients": [*fields["recipients"]], "arguments": _json(fields["arguments"])}
    if hook:
        fields |= {name: value for name, value in _as_the_hook(fields, profile).items() if not fields.get(name)}
    elif is_built_in(fields["name"].strip()) and not fields["effect"]:
        note("Claude Code's hook declares what this tool does and touches. To do the same, add --hook.")
    document = _document(explain(policy, profile, parse_form(ActionRequest, fields), named, Clock().now_ms()), profile)
    if as_json:
        print_json(document)
    else:
        print_facts(_facts(document, profile))


def _profile(policy: Policy, typed: str | None) -> Profile:
    names = list(policy.profiles)
    name = typed.strip().lower() if typed else names[0] if len(names) == 1 else "default"
    if name not in policy.profiles:
        raise click.ClickException(
            f"there is no profile {safe_name(name)}: give --profile one of {safe_name(', '.join(names))}"
        )
    return policy.profiles[name]


def _json(text: str | None) -> object:
    try:
        return msgspec.json.decode(text) if text else None
    except (ValueError, RecursionError) as error:
        raise click.ClickException(f"--arguments: {error}") from None


def _as_the_hook(fields: dict[str, Any], profile: Profile) -> dict[str, Any]:
    tool, arguments = fields["name"].strip(), fields["arguments"] or {}
    event = {"tool_name": tool, "tool_input": arguments, "tool_use_id": "explain", "cwd": Path.cwd()}
    try:
        return dict(action_fields(event, [*profile.read.folders, *profile.write.folders]))
    except KeyError as missing:
        raise click.ClickException(f"--arguments: {tool} needs {missing.args[0]}") from None
    except (TypeError, ValueError, RuntimeError):
        raise click.ClickException("--arguments: must be a JSON object, in which any path is a valid one") from None


def _document(explanation: Explanation, profile: Profile) -> dict[str, Any]:
    intent = explanation.intent
    return {
        "decision": explanation.decision,
        "shadow": profile.shadow,
        "reasons": msgspec.to_builtins(explanation.causes),
        "quorum": explanation.quorum,
        "rules": {place: list(rule.match.patterns) for place, rule in intent.rules.items()},
        "waived": sorted(intent.waived),
        "kind": intent.kind,
        "effect": intent.effect,
        "production": bool(intent.production),
        "destinations": [destination.place for destination in intent.destinations],
        "recipients": intent.recipients,
        "cost_usd": "unbounded" if intent.unbounded else None if intent.cost is None else format_usd(intent.cost),
        "payout_usd": "unknown" if intent.payout is None else format_usd(intent.payout) if intent.payout else None,
        "timeout": to_seconds(min(intent.timeout_ms, profile.max_time)),
    }


def _because(cause: dict[str, Any]) -> str:
    marked = f" → {cause['marked']}" if cause["marked"] else ""
    return f"{cause['code']}: {cause['message']}{marked}" + (f" (by {cause['source']})" if cause["source"] else "")


def _facts(found: dict[str, Any], profile: Profile) -> dict[str, object]:
    cost, payout = found["cost_usd"] or "unpriced", found["payout_usd"]
    groups = " or ".join(profile.approvers or ["every approver and admin"])
    return {
        "Decision": _DECISIONS[found["decision"]],
        "Shadow": found["shadow"] and "The profile is unenforced, so this is only recorded and the action goes ahead.",
        "Because": [_because(cause) for cause in found["reasons"]],
        "Approvals": found["quorum"] and f"{found['quorum']}, from {groups}",
        "Taken as": f"a {found['effect']}{' in production' if found['production'] else ''} ({found['kind']})",
        "Destinations": found["destinations"],
        "Recipients": found["recipients"],
        "Cost": cost if cost.isalpha() else dollars(cost),
        "Pays out": payout and (payout if payout.isalpha() else dollars(payout)),
        "Timeout": show_duration(round(found["timeout"] * 1000)),
        "Rules": [f"{place}: match = {', '.join(match)}" for place, match in found["rules"].items()] or "none matches",
        "Waived": ", ".join(found["waived"]),
    }
