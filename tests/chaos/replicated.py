"""A PostgreSQL primary and its synchronous replica, which the servers reach over a network that can be cut."""

from contextlib import ExitStack
from multiprocessing.managers import BaseManager

from tests.chaos.cluster import processes
from tests.postgres import Postgres
from tests.tcp_proxy import TcpProxy

_SETTINGS = {
    "durable": True,
    "synchronous_standby_names": "replica",
    "wal_retrieve_retry_interval": "100ms",
    "wal_keep_size": "512MB",
}


class _Apart(BaseManager):
    """In the clients' process the proxy would wait for the interpreter at every round trip."""


_Apart.register("TcpProxy", TcpProxy)


class Replicated:
    """`url` is for the servers, and `plain_url` goes round the proxy. Each names both hosts."""

    def __enter__(self):
        with ExitStack() as parts:
            self.primary = parts.enter_context(Postgres(**_SETTINGS))
            self.replica = parts.enter_context(Postgres(follows=self.primary, **_SETTINGS))
            self.proxy = parts.enter_context(_Apart(ctx=processes)).TcpProxy()
            name, ports = self.primary.create_database().rpartition("/")[2], (self.primary.port, self.replica.port)
            self.url = _url(map(self.proxy.forward, ports), name)
            self.plain_url = _url(ports, name) + "?target_session_attrs=read-write"
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_):
        self._parts.close()

    def restart(self, *, immediate):
        self.primary.stop(immediate)
        self.primary.start()
        self._wait_for_the_replica()

    def fail_over(self):
        """The primary is lost with its data. Until a new replica follows the promoted one, no commit is confirmed."""
        self.primary.stop(immediate=True)
        self.primary, self.replica = self.replica, self.primary
        self.primary.promote()
        self.replica.follow(self.primary)
        self._wait_for_the_replica()

    def log(self):
        return self.primary.log() + self.replica.log()

    def _wait_for_the_replica(self):
        self.primary.sql("SELECT pg_logical_emit_message(true, 'chaos', '')")


def _url(ports, name):
    return f"postgresql://postgres@{','.join(f'127.0.0.1:{port}' for port in ports)}/{name}"
