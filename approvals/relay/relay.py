"""One call, whatever its kind: `admission.admit`, then `carry_out`, and only then the end of the caller's answer.

The answer ends last, so that a caller that has all of it finds the budget up to date.
"""

import logging
from typing import Any, Protocol

from approvals.errors import Refusal
from approvals.relay.admission import Admission
from approvals.relay.cutoff import Watch, cancellation, cut_off
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import NotServed
from approvals.relay.settler import Settler
from approvals.service.service import Service
from approvals.service.views.actions import Decision

log = logging.getLogger(__name__)


class Call(Protocol):
    async def make(self) -> None:
        """May be cancelled at any point. A failure is a `Refusal`, and `NotServed` if nothing can have been done."""

    def settlement(self) -> dict[str, Any]:
        """The fields of a settlement, from what has been seen so far."""


class Relay:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.admission = Admission(service)
        self.outbound = Outbound(service.context.environ)
        self._settler = Settler(service)

    async def start(self) -> None:
        await self._settler.resume()

    async def close(self) -> None:
        self._settler.close()
        await self.outbound.close()

    async def carry_out(self, decision: Decision, call: Call, *watches: Watch) -> Refusal | None:
        """Makes an allowed call once, and settles it however it ends. Returns what cut it short, if anything did."""
        fault, seconds = None, (decision.timeout_ms or 0) / 1000
        try:
            async with cut_off(seconds, cancellation(self.service, decision.run.id), *watches):
                await call.make()
        except Refusal as refusal:
            cause = f" ({type(refusal.__cause__).__name__})" if refusal.__cause__ else ""
            log.warning("%s: %s%s", decision.action_id, refusal, cause)
            fault = refusal
        finally:
            fields = {"outcome": "not_executed"} if isinstance(fault, NotServed) else call.settlement()
            await self._settler.settle(decision.action_id, fields)
        return fault
