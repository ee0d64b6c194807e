"""No path, header or redirect takes a request out of its connection's address."""

import http.client
import posixpath
import re
import unicodedata
from collections import Counter
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from aiohttp import web
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.connections.http_setup import refusal
from tests.fakes.upstream import FakeUpstream, authority

# HOST stands for the other server of this test.
PIECES = st.sampled_from(
    [
        *("/", "/", "//", "a", "api", "admin", ".", "..", "/..", "/../", "\\", ";", ";a=b", "?", "&", "#", "@", ":"),
        *("%2e", "%2E%2e", "%2f", "%5c", "%252e%252e", "%252f", "%25252e", "%", "%20", "%09", "%00", "%0d%0a", "%3f"),
        *("%c0%ae", "%ef%bc%8e", "%ef%bc%8f", "%e2%80%a5", "%u002e", "@HOST", "//HOST", "https://HOST", "%40HOST"),
    ]
)
PATHS = st.lists(PIECES, max_size=6).map("".join)
STEERING = ["Host", "X-Forwarded-Host", "X_Forwarded_Host", "X-Forwarded-Prefix", "Forwarded", "X-Host"]
STEERING += ["X-Original-URL", "X-Rewrite-URL", "x_original_url", "Proxy-Connection"]
HEADERS = st.dictionaries(st.sampled_from(STEERING), st.sampled_from(["HOST", "/admin", "https://HOST/"]), max_size=2)
REDIRECTS = st.tuples(
    st.sampled_from([200, 301, 302, 303, 307, 308]),
    st.sampled_from(["", "/", "/api", "/api/", "ADDRESS", "ADDRESS/", "https://HOST/api/", "//HOST/api/"]),
    PATHS,
)


@pytest.fixture(scope="module")
def outside():
    with FakeUpstream(signed_by=authority()) as server:
        yield server


def readings(target):
    """The paths that one server or another takes it for."""
    found = {target.partition("?")[0]}
    steps = (
        unquote,
        lambda path: path.replace("\\", "/"),
        lambda path: re.sub(r";[^/]*", "", path),
        lambda path: re.sub(r"[ \t]+(?=/|$)", "", path),
        lambda path: re.split(r"[?#\0]", path)[0],
        lambda path: unicodedata.normalize("NFKC", path),
    )
    while more := {step(path) for path in found for step in steps} - found:
        found |= more
    return {posixpath.normpath(path) for path in found}


def test_no_request_gets_out(shop, outside):
    statuses, host = Counter(), f"127.0.0.1:{outside.port}"

    def filled(text):
        return text.replace("HOST", host).replace("ADDRESS", f"{shop.upstream.url}/api")

    def get(target, headers):
        caller = http.client.HTTPConnection("127.0.0.1", shop.server.port)
        # The number keeps the calls from counting as a loop.
        own = {"Authorization": f"Bearer {shop.token}", "X-Number": statuses.total()}
        caller.request("GET", target, headers=own | headers)
        with caller.getresponse() as answer:
            answer.read()
        caller.close()
        statuses[answer.status] += 1
        return answer

    @settings(max_examples=300)
    @given(PATHS, HEADERS, REDIRECTS)
    @example("a", {}, (302, "/api/", "..%2fadmin"))
    def stays_inside(path, headers, redirect):
        status, location = redirect[0], filled(redirect[1] + redirect[2])
        shop.upstream.received.clear()
        shop.upstream.answer = lambda _: web.Response(status=status, headers={"Location": location})
        answer = get(f"/connections/shop/{filled(path)}", {name: filled(value) for name, value in headers.items()})
        assert answer.status in (status, 400, 403, 404)
        if 300 <= answer.status < 400:
            # A caller that named another host for this server is led back to the name that it gave.
            ours = f"http://{host}/connections/shop" if answer.headers["Location"].startswith(f"http://{host}") else ""
            assert not ours or headers.get("Host") == "HOST"
            onwards = urljoin(shop.url, answer.headers["Location"])
            assert re.match(re.escape(ours or shop.url) + "($|[/?#])", onwards)
            get(urlsplit(onwards)._replace(scheme="", netloc="", fragment="").geturl(), {})

        for received in shop.upstream.received:
            assert all(f"{reading}/".startswith("/api/") for reading in readings(received.target)), received.target
            assert received.headers.getall("Host") == [f"127.0.0.1:{shop.upstream.port}"]
            assert not {name.lower() for name in STEERING[1:]} & {name.lower() for name in received.headers}
        assert outside.received == []

    stays_inside()
    assert min(statuses[status] for status in (200, 302, 400, 403)) >= 5, statuses


def test_a_redirect_or_a_next_page_outside_the_address_is_an_error_that_says_so(shop, outside):
    shop.upstream.answer = lambda _: web.Response(status=307, headers={"Location": f"{outside.url}/file?sig=1"})
    answer = shop.post("/notes", "a=1")
    assert (refusal(answer), shop.outcomes()) == ((403, "outside_address"), ["not_executed"])
    assert answer.json()["error"]["location"] == f"{outside.url}/file?sig=1"

    shop.upstream.answer = lambda _: web.json_response([], headers={"Link": f'<{outside.url}/2>; rel="next"'})
    next_page = re.match("<(.*)>", shop.call("GET", "/notes").headers["Link"])[1]
    assert refusal(shop.call("GET", next_page.removeprefix(shop.url))) == (403, "outside_address")
    assert outside.received == []
