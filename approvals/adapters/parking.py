"""When a call parks its job instead of waiting. Each adapter turns `Parked` into its framework's own paused state.

Nothing is kept of a parked call but the framework's state. The resumed job makes the call again, and that asks again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

from packaging.requirements import Requirement

from approvals import AsyncAction, AsyncRun, Denied, Pending, RunStopped
from approvals.adapters.versions import require
from approvals.client.fields import Json
from approvals.client.helpers import ask_when_due

OnPending = Literal["wait", "interrupt"]
# With no wait at all, a model call would get a card even when calls in flight are about to free its budget.
_FIRST_WAIT_OF_A_MODEL_S = 0.05
_WAIT_FOR_CALLS_IN_FLIGHT_S = 0.5


class Parked(Pending):
    """`about` is JSON for the framework's paused state.

    It has `waits_for` (`card`, `hold` or `grant`), the call's `name`, `task_id`, `card_id` and `url`. A hold has no
    card of its own, and the event `run.unheld` ends it.
    """

    about: Json

    @classmethod
    def waiting(cls, about: Json) -> "Parked":
        parked = cls(f"The job is parked, and waits for a {about['waits_for']}. {about['url'] or ''}".strip())
        parked.about = about
        return parked


def parks(on_pending: OnPending, *needs: str) -> bool:
    """`needs` are the framework's versions that can park, where its extra allows others too."""
    if on_pending not in get_args(OnPending):
        raise ValueError(f'on_pending must be "wait" or "interrupt", not {on_pending!r}.')
    if on_pending == "wait":
        return False
    require('on_pending="interrupt"', map(Requirement, needs))
    return True


async def ask_without_waiting(run: AsyncRun, name: str, fields: Json) -> AsyncAction:
    """It waits only for what needs no person, or for as long as is declared."""
    wait = _FIRST_WAIT_OF_A_MODEL_S if fields.get("kind") == "model" else 0
    while True:
        try:
            return await ask_when_due(run, name, {"wait": wait, **fields})
        except Denied as denial:
            if denial.reason != "held" or denial.held_by_card:
                raise
        wait, fields = _WAIT_FOR_CALLS_IN_FLIGHT_S, {key: value for key, value in fields.items() if key != "wait"}


@contextmanager
def asking(run: AsyncRun, name: str, call: object, *, may_park: bool) -> Iterator[None]:
    """Wraps the request for one `call`. With `may_park`, a wait for a card, a hold or a grant raises `Parked`."""
    run._state.note_parked(call, is_parked=False)
    run._state.may_park |= may_park
    try:
        yield
    except (Pending, Denied, RunStopped) as error:
        if not (may_park and (waits_for := _waits_for(error))):
            raise
        run._state.note_parked(call, is_parked=True)
        card = error.card if isinstance(error, Pending) else {}
        about = {"waits_for": waits_for, "name": name, "task_id": run.task_id}
        raise Parked.waiting(about | {"card_id": card.get("id"), "url": card.get("url")}) from None


def _waits_for(error: Pending | Denied | RunStopped) -> str | None:
    if isinstance(error, Denied):
        return "hold" if error.reason == "held" else None
    if isinstance(error, RunStopped):
        return "grant" if error.may_go_on else None
    return "card"
