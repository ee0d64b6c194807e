"""Loading pages as a person who is signed in."""

from collections.abc import Iterator
from time import perf_counter
from urllib.parse import urlsplit

from approvals.service.people_and_keys.links import sign_in_link
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.bench.figures import median_ms
from tests.bench.servers import APPROVER, Installation, Server
from tests.bench.wire import Connection, expect
from tests.web.visitor import Visitor

# A path, and something that only the right page holds.
Visit = tuple[str, str]


def sign_in_path(site: Installation) -> str:
    with Service(site.environ) as service:
        return urlsplit(service.write(sign_in_link, Operator(), APPROVER)).path


def sign_in(server: Server, link: str) -> tuple[str, str]:
    """The session's cookies, and the CSRF token of its forms."""
    visitor = Visitor(server)
    with visitor.http as session:
        expect(visitor.post(link, follow=False).status_code, 303, "signing in")
        return "; ".join(map("=".join, session.cookies.items())), visitor.csrf_token()


async def signed_in(server: Server, link: str) -> Connection:
    return await Connection.to(server.port, cookie=sign_in(server, link)[0])


async def load(browser: Connection, visits: Iterator[Visit]) -> float:
    (path, sign), began = next(visits), perf_counter()
    reply = await browser.send("GET", path)
    expect((reply.status, sign.encode() in reply.body), (200, True), path)
    return reply.ended_at - began


async def median_load(browser: Connection, visits: Iterator[Visit]) -> float:
    return median_ms([await load(browser, visits) for _ in range(7)])
