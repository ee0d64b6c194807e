"""What the enforcer answers. A `source` is the policy key or rule that says so."""

from msgspec import Struct, field

from approvals.enforcer.codes import CARD_REASONS, CardReason, Reason, RefusalReason, StopReason
from approvals.enforcer.ledger import Need

MOST_WHYS_PER_REASON = 5
LONGEST_MARK = 2000
# The `source` of the denial with which a card ends unanswered: a person's edit of its action has a card of its own,
# or a standing approval has come to cover it.
REPLACED, COVERED = "replaced", "covered"


class Allow(Struct, frozen=True):
    need: Need
    # In shadow mode: the codes with which it would have been refused or asked about.
    would_have: tuple[Reason, ...] = ()


class Why(Struct, frozen=True):
    """A reason for a card, in plain words. `marked` is the part of a command that it is about."""

    reason: CardReason
    text: str
    marked: str | None = None


def general_why(reason: CardReason) -> Why:
    return Why(reason, CARD_REASONS[reason][1].removesuffix("."))


class Concerns(Struct):
    """Why a person is asked, and what their approval will settle."""

    sources: dict[CardReason, str] = field(default_factory=dict)
    new_recipients: list[str] = field(default_factory=list)
    new_destinations: list[str] = field(default_factory=list)
    overruns: int = 0
    input_digest: str | None = None
    # A tool that writes without saying where.
    unplaced_tool: str | None = None
    # What a command reads from outside the scope, apart from where it writes.
    new_sources: list[str] = field(default_factory=list)
    why: list[Why] = field(default_factory=list)
    # The accounts that have too little left for it, and those that had until they were topped up.
    accounts: list[str] = field(default_factory=list)
    topped_up: list[str] = field(default_factory=list)

    @property
    def adds_to_accounts(self) -> bool:
        """Whether what an approver adds goes to shared budgets, because they have run out and the run has not."""
        return bool(self.accounts) and "over_budget" not in self.sources

    @property
    def is_for_the_profile(self) -> bool:
        """Whether it asks about anything but shared budgets. An edit may leave a card with no reason at all."""
        return list(self.sources) != ["over_shared_budget"]

    @property
    def is_about_the_tool(self) -> bool:
        """Whether remembering would cover the tool itself."""
        return "unknown_tool" in self.sources or self.unplaced_tool is not None

    def add(self, reason: CardReason, source: str, text: str | None = None, marked: str | None = None) -> None:
        self.sources[reason] = source
        if text and sum(why.reason == reason for why in self.why) < MOST_WHYS_PER_REASON:
            # A mark that is cut short is still found in the command, which the card shows whole.
            why = Why(reason, text, marked[:LONGEST_MARK] if marked else None)
            if why not in self.why:
                self.why.append(why)

    def in_words(self) -> list[Why]:
        """Every reason, in order. One with no words of its own has the general ones."""
        return [
            why
            for reason in self.sources
            for why in [why for why in self.why if why.reason == reason] or [general_why(reason)]
        ]


class Ask(Struct, frozen=True):
    need: Need
    concerns: Concerns
    # The runs above its own in which it does not fit.
    on_top_above: tuple[str, ...] = ()
    # The actions of other tasks whose payout it repeats.
    earlier_payouts: tuple[str, ...] = ()


class Deny(Struct, frozen=True):
    code: RefusalReason
    source: str = ""
    detail: str | None = None
    reference: str | None = None
    retry_after_ms: int | None = None
    # Whether it goes toward `max_denials`.
    counts: bool = True


class Stop(Struct, frozen=True):
    code: StopReason
    source: str
    # Which run stops, if not the one that asks.
    run_id: str | None = None


Verdict = Allow | Ask | Deny | Stop

NO_ROOM_FOR_A_CARD = Deny("held", "max_pending_cards", counts=False)
