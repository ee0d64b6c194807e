"""Every status, decision and reason as a type, and the words that go with each reason everywhere."""

from typing import Literal, cast

Kind = Literal["tool", "model", "poll"]
Effect = Literal["read", "write", "message"]
Outcome = Literal["succeeded", "failed", "unknown", "not_executed"]
Mode = Literal["normal", "reduced", "essential"]
DecisionKind = Literal["allow", "pending", "deny"]
RunStatus = Literal["granted", "running", "stopped"]
ActionStatus = Literal["pending", "approved", "allowed", "settled", "denied"]
CardStatus = Literal["pending", "approved", "denied", "expired", "cancelled"]
# How a repeat of a write is recognised: by its operation alone, or by its content as well.
RepeatCheck = Literal["operation", "content"]
# What became of an approval.
ApprovalUse = Literal["claimed", "void"]
# Where a person answered.
Door = Literal["web", "slack", "api"]

StopReason = Literal[
    "completed",
    "cancelled",
    "needs_help",
    "unhandled_error",
    "time_limit",
    "action_limit",
    "model_call_limit",
    "tool_call_limit",
    "side_effect_limit",
    "cost_limit",
    "token_limit",
    "payout_limit",
    "no_progress",
    "denial_limit",
    "grant_lapsed",
]
DenialReason = Literal[
    "blocked",
    "unknown_tool",
    "over_budget",
    "tool_limit",
    "retry_limit",
    "retry_too_soon",
    "poll_limit",
    "poll_too_soon",
    "already_done",
    "already_settled",
    "degraded",
    "unpriced_model",
    "daily_limit",
    "shared_budget",
    "too_many_cards",
    "held",
    "denied",
    "edited",
    "cancelled",
    "expired",
]
CardReason = Literal[
    "over_budget",
    "over_shared_budget",
    "new_recipient",
    "production_write",
    "destructive",
    "publishes",
    "external_message",
    "new_destination",
    "unknown_tool",
    "unreadable_request",
    "unbounded_cost",
    "overrun",
    "ambiguous_retry",
    "repeated_side_effect",
    "input_changed",
    "policy_rule",
]
# A stopped run denies every action with its stop reason.
RefusalReason = Literal[DenialReason, StopReason]
Reason = Literal[RefusalReason, CardReason]

STOP_REASONS: dict[StopReason, str] = {
    "completed": "The run finished its work.",
    "cancelled": "The run was cancelled.",
    "needs_help": "The agent stopped to ask for help.",
    "unhandled_error": "The agent stopped on an error.",
    "time_limit": "The run reached its deadline.",
    "action_limit": "The run used all of its actions.",
    "model_call_limit": "The run used all of its model calls.",
    "tool_call_limit": "The run used all of its tool calls.",
    "side_effect_limit": "The run used all of its writes.",
    "cost_limit": "The run used all of its money.",
    "token_limit": "The run used all of its tokens.",
    "payout_limit": "The run could not pay out as much as it needed to.",
    "no_progress": "The agent kept repeating one call and learned nothing new.",
    "denial_limit": "Too many of the run's actions were denied.",
    "grant_lapsed": "No agent picked up the granted run within a day.",
}
AFTER_A_STOP = "Stop working and report what is done and what is left. A person can grant a fresh run."

DENIALS: dict[DenialReason, str] = {
    "blocked": "The policy forbids this action. Do not try it again or by another route.",
    "unknown_tool": "The policy does not list this tool. Use another one.",
    "over_budget": "This action does not fit in what is left of the budget. Choose a cheaper one, or finish.",
    "tool_limit": "This tool has been called as often as this run allows. Go on without it.",
    "retry_limit": "This operation has used all of its attempts. Do not retry it; report the failure.",
    "retry_too_soon": "It is too soon to retry this operation. Wait, then ask again.",
    "poll_limit": "This operation has used all of its polls. Do not submit it again; report it as still running.",
    "poll_too_soon": "It is too soon to poll this operation. Wait, then ask again.",
    "already_done": "This has already been done. Do not repeat it; use its reference and go on.",
    "already_settled": "This request was already allowed and settled. To try again, make a new request.",
    "degraded": "The budget is running low, so optional work is off. Do only what is needed to finish.",
    "unpriced_model": "This model has no known price. State max_cost_usd, or add the model to the policy's [prices].",
    "daily_limit": "Today's budget for this key and profile is used up. Stop, and go on after midnight UTC.",
    "shared_budget": "Stop, and go on once that shared budget is topped up or renewed.",
    "too_many_cards": "Too many of this run's actions are waiting for a person. Wait for their answers first.",
    "held": "What this action needs is held for model calls in flight, or actions that wait for a person. Ask again.",
    "denied": "A person denied this action. Do not try it again; follow their comment if there is one.",
    "edited": "A person approved this action only with changes, so it did not run.",
    "cancelled": "This action did not go ahead, because it was withdrawn or its run was cancelled.",
    "expired": f"The run's deadline passed before this action could go ahead. {AFTER_A_STOP}",
}

# In the order in which a card lists them: (title, explanation).
CARD_REASONS: dict[CardReason, tuple[str, str]] = {
    "over_budget": ("Over budget", "It needs more than the run has left."),
    "over_shared_budget": ("Shared budget", "It needs more than is left of a budget that the run shares."),
    "new_recipient": ("New recipient", "It reaches someone who is new to this task."),
    "production_write": ("Production write", "It changes something in production."),
    "destructive": ("Destructive", "It can lose work or data that cannot simply be rebuilt."),
    "publishes": ("Publishes", "Others will see it, as with a push, a merge, a release or a deployment."),
    "external_message": ("External message", "It sends a message outside the organisation."),
    "new_destination": ("New destination", "It goes somewhere outside the run's scope."),
    "unknown_tool": ("Unknown tool", "The policy does not know this tool, and the agent did not say what it does."),
    "unreadable_request": ("Cannot be checked", "The rules could not read all that it sends."),
    "unbounded_cost": ("Unbounded cost", "There is no upper limit to what it may cost."),
    "overrun": ("Earlier overrun", "An earlier action cost more than it had reserved, and this one may cost money."),
    "ambiguous_retry": ("May happen twice", "It repeats a write that may already have taken effect."),
    "repeated_side_effect": ("Repeated write", "It repeats a write that has already been allowed once."),
    "input_changed": ("Input changed", "The task was reopened with a different input."),
    "policy_rule": ("Policy rule", "A rule in the policy says to ask first."),
}
# These come from the state of the run or its budgets, or from earlier writes, and not from what the action does.
ABOUT_THE_RUN: frozenset[CardReason] = frozenset(
    ("over_budget", "over_shared_budget", "overrun", "ambiguous_retry", "repeated_side_effect", "input_changed")
)


def stop_message(reason: StopReason) -> str:
    return f"{STOP_REASONS[reason]} {AFTER_A_STOP}"


def denial_message(reason: RefusalReason) -> str:
    """What to tell an agent whose action got this denial or stop reason."""
    return DENIALS[reason] if reason in DENIALS else stop_message(cast(StopReason, reason))
