"""One request through an HTTP connection: read it, ask, send it once, settle."""

from functools import partial

from approvals.connections.asking import approved_changes
from approvals.connections.cache import CachedConnection, ConnectionCache
from approvals.connections.http.call import Ending, HttpCall
from approvals.connections.http.editing import with_changes
from approvals.connections.http.request import HttpRequest, Incoming
from approvals.connections.http.resends import Resends
from approvals.errors import Refusal
from approvals.relay.asker import Asker
from approvals.relay.cutoff import hang_up
from approvals.relay.refusals import NotAllowed
from approvals.relay.relay import Relay
from approvals.relay.reply import Reply
from approvals.values.changes import is_same, merged

# Above this, reading it would hold up other requests.
_LARGE_BYTES = 16 * 1024


class HttpSender:
    def __init__(self, relay: Relay, connections: ConnectionCache) -> None:
        self._relay, self._connections = relay, connections
        self._resends = Resends(relay.service.clock)

    async def send(self, asker: Asker, name: str, incoming: Incoming, reply: Reply) -> Ending | Refusal:
        """A long answer goes to `reply` as it comes. What is left of it is returned, or else why it was cut short.

        A `Refusal` that is raised means that nothing was sent.
        """
        return await self._connections.use(name, ("http",), partial(self._send, asker, incoming, reply))

    async def _send(self, asker: Asker, incoming: Incoming, reply: Reply, cached: CachedConnection) -> Ending | Refusal:
        relay, request = self._relay, await self._read(asker, cached, incoming)
        has_id, task = request.action.operation is not None, asker.task and asker.task.task_id
        key = (asker.agent, task, cached.record.name, request.digest, request.action.operation)
        if missed := await self._resends.missed_answer(key, has_id=has_id):
            await relay.admission.confirm(asker.agent)
            return missed
        try:
            admitted = await relay.admission.admit(asker, request.action, cached.record)
        except NotAllowed as refusal:
            request = await self._edited(asker, cached, incoming, request, refusal)
            admitted = await relay.admission.admit(asker, request.action, cached.record)
        call = HttpCall(relay.outbound, cached, request, admitted, reply, incoming.own_url)
        calling = relay.carry_out(admitted.decision, call, call.unless_it_writes(hang_up(asker.waiting.until_gone)))
        if admitted.intent.writes:
            with self._resends.under_way(key, call, has_id=has_id):
                fault = await calling
        else:
            fault = await calling
        return call.explained(fault) if fault else call.ending

    async def _edited(
        self, asker: Asker, cached: CachedConnection, incoming: Incoming, request: HttpRequest, refusal: NotAllowed
    ) -> HttpRequest:
        """The request as an approver has changed it. Otherwise the refusal stands, and says what to send."""
        service = self._relay.service
        changes = await approved_changes(service, refusal)
        try:
            changed = await service.shares.of(asker.agent).on_thread(partial(with_changes, incoming, request, changes))
            edited = await self._read(asker, cached, changed)
        except (Refusal, ValueError):
            raise refusal from None
        if not is_same(edited.action.arguments, merged(request.action.arguments, changes)):
            raise refusal
        # If the SDK sends the original again, that is the same piece of work.
        edited.action = edited.action.model_copy(update={"operation": request.action.operation})
        edited.changes = changes
        return edited

    async def _read(self, asker: Asker, cached: CachedConnection, incoming: Incoming) -> HttpRequest:
        read = partial(HttpRequest, self._relay.service.context.keyring, cached.record, incoming)
        is_compressed = any(name == b"content-encoding" for name, _ in incoming.headers)
        is_large = is_compressed or len(incoming.body) + len(incoming.query) > _LARGE_BYTES
        share = self._relay.service.shares.of(asker.agent)
        return await (share.on_thread if is_large else share.run)(read)
