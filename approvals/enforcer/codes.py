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

# The comment beside each reason says when it is given. `make docs` copies it into the manual.
StopReason = Literal[
    "completed",  # The agent finished.
    "cancelled",  # Someone cancelled it, or halted or revoked its key.
    "needs_help",  # The agent gave up.
    "unhandled_error",  # The agent gave up.
    "time_limit",  # The deadline passed.
    "action_limit",  # That count is used up.
    "model_call_limit",  # That count is used up.
    "tool_call_limit",  # That count is used up.
    "side_effect_limit",  # That count is used up.
    "cost_limit",  # An action does not fit, and `on_over_budget` is `stop`.
    "token_limit",  # An action does not fit, and `on_over_budget` is `stop`.
    "payout_limit",  # An action does not fit, and `on_over_budget` is `stop`.
    "no_progress",  # A call would pass `max_repeats`.
    "denial_limit",  # A denial would pass `max_denials`.
    "grant_lapsed",  # No agent took up a grant within a day.
]
DenialReason = Literal[
    "blocked",  # The policy forbids it, or where it goes cannot be read.
    "unknown_tool",  # It matches no rule, and `unknown_tools` is `deny`.
    "over_budget",  # It does not fit, and `on_over_budget` is `deny`.
    "tool_limit",  # A rule's `max_calls` is used up.
    "retry_limit",  # Its operation is tried too often, or too soon.
    "retry_too_soon",  # Its operation is tried too often, or too soon.
    "poll_limit",  # Its operation is tried too often, or too soon.
    "poll_too_soon",  # Its operation is tried too often, or too soon.
    "already_done",  # It repeats a write that succeeded.
    "already_settled",  # It reuses a settled action's `Idempotency-Key`.
    "degraded",  # `optional` tools stop at 70% of the budget (mode `reduced`), `reflection` at 85% (`essential`).
    "unpriced_model",  # The model has no price, and no cost is stated.
    "daily_limit",  # It would pass `daily_cost_usd`.
    "shared_budget",  # A shared budget has run out, and its policy or approver said to deny.
    "too_many_cards",  # It needs a card, and `max_pending_cards` is 0.
    "held",  # It must wait for other cards, or for model calls in flight. Ask again.
    "denied",  # A person denied it, or approved it only with changes.
    "edited",  # A person denied it, or approved it only with changes.
    "cancelled",  # It was withdrawn, or its run ended while it waited.
    "expired",  # It was withdrawn, or its run ended while it waited.
]
CardReason = Literal[
    "over_budget",  # It does not fit in the run's budget, or a shared one.
    "over_shared_budget",  # It does not fit in the run's budget, or a shared one.
    "new_recipient",  # A recipient is not known, remembered or already approved.
    "production_write",  # It changes production.
    "destructive",  # It can lose work or data, or changes the agent's own settings, git's hooks or CI.
    "publishes",  # Its shell command does what others will see, such as a push.
    "external_message",  # It is a message to anyone not internal, or one that names no recipient.
    "new_destination",  # It goes outside `read` or `write`. Approval adds that destination to the run's scope.
    "unknown_tool",  # It matches no rule, and states neither effect nor destination.
    "unreadable_request",  # It writes through a connection, and the rules cannot read all of it.
    "unbounded_cost",  # Its cost or payout has no known limit.
    "overrun",  # An earlier action cost more than it reserved.
    "ambiguous_retry",  # It repeats a write that may have happened, or did.
    "repeated_side_effect",  # It repeats a write that may have happened, or did.
    "input_changed",  # The task was reopened with another `input_digest`.
    "policy_rule",  # A rule's `ask` or `ask_above_usd` applies.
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
    "cost_limit": "The run had too little money left to go on.",
    "token_limit": "The run used all of its tokens.",
    "payout_limit": "The run could not pay out as much as it needed to.",
    "no_progress": "The agent kept repeating one call and learned nothing new.",
    "denial_limit": "Too many of the run's actions were denied.",
    "grant_lapsed": "No agent picked up the granted run within a day.",
}
AFTER_A_STOP = "Stop working and report what is done and what is left. A person can grant a fresh run."
AFTER_COMPLETION = "Stop working. More work needs a new task id, or a fresh run that a person grants."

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
    "too_many_cards": "This action needs a person, and this run may not ask one. Go on without it.",
    "held": "This action must wait for model calls in flight, or for actions that wait for a person. Ask again.",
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
    return f"{STOP_REASONS[reason]} {AFTER_COMPLETION if reason == 'completed' else AFTER_A_STOP}"


def denial_message(reason: RefusalReason) -> str:
    """What to tell an agent whose action got this denial or stop reason."""
    return DENIALS[reason] if reason in DENIALS else stop_message(cast(StopReason, reason))
