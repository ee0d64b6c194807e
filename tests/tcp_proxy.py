"""A loopback network in front of a database, which can lose everything without telling either end."""

import asyncio
import threading
import weakref

import uvloop


class TcpProxy:
    def __init__(self):
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="tcp-proxy", daemon=True)
        self._thread.start()
        self._servers, self._ends = [], weakref.WeakSet()
        self._dark = set()
        self.connect_delay_s = 0
        self.cut_after = None

    def forward(self, port):
        """Returns the port that leads there."""
        serving = self._loop.create_server(lambda: _Client(self, port), "127.0.0.1", 0)
        self._servers.append(self._run(serving))
        return self._servers[-1].sockets[0].getsockname()[1]

    def cut(self, port, *, new_ones_too=False):
        """The open connections to that port carry nothing ever again, not even the news that one end has closed."""

        async def cut():
            self._dark |= {port} if new_ones_too else set()
            for end in self._ends:
                end.is_cut |= end.port == port

        self._run(cut())

    def mend(self):
        """New connections work again."""
        self._dark = set()

    def close(self):
        async def close():
            for closable in [*self._servers, *(end.transport for end in self._ends)]:
                closable.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.sleep(0.01)

        self._run(close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class _End(asyncio.Protocol):
    def __init__(self, proxy, port, peer=None):
        self.proxy, self.port, self.peer = proxy, port, peer
        self.is_cut = port in proxy._dark

    def connection_made(self, transport):
        self.transport = transport
        self.proxy._ends.add(self)

    def data_received(self, data):
        if not (self.is_cut or self.peer.transport.is_closing()):
            self.peer.transport.write(data)

    def connection_lost(self, _):
        if self.peer and not self.is_cut:
            self.peer.transport.close()


class _Client(_End):
    def connection_made(self, transport):
        super().connection_made(transport)
        self._early = []
        if not self.is_cut:
            self._joining = asyncio.ensure_future(self._join())

    def data_received(self, data):
        if self.peer is None:
            self._early.append(data)
            return
        super().data_received(data)
        if self.proxy.cut_after and self.proxy.cut_after in data:
            self.proxy.cut_after, self.is_cut, self.peer.is_cut = None, True, True

    async def _join(self):
        await asyncio.sleep(self.proxy.connect_delay_s)
        try:
            loop = asyncio.get_running_loop()
            _, self.peer = await loop.create_connection(
                lambda: _End(self.proxy, self.port, self), "127.0.0.1", self.port
            )
        except OSError:
            self.transport.close()
            return
        self.data_received(b"".join(self._early))
        if self.transport.is_closing():
            self.peer.transport.close()
