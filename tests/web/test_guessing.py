"""A stranger's wrong passwords are bounded, and never keep the owner out."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.server.assembly import Server
from approvals.service.maintenance.purge import purge
from approvals.settings import OperationsSettings
from tests.web.visitor import PASSWORD, Visitor, with_password, words


@pytest.fixture
def server(serve):
    return serve(settings={"APPROVALS_TRUSTED_PROXIES": "127.0.0.1"})


def at(server, address):
    """The address is only named, in the header that a proxy would add."""
    visitor = Visitor(server)
    visitor.http.headers["X-Forwarded-For"] = address
    return visitor


def attempt(visitor, password="guess", email="ada@example.com"):
    return visitor.post("/sign-in", follow=False, email=email, password=password).status_code


@pytest.mark.parametrize("email", ["Ada@example.com", "nobody@example.com"])
def test_one_address_gets_five_a_minute_and_ten_an_hour_in_any_spelling(server, email):
    with_password(server)
    stranger = at(server, "192.0.2.1")
    for wait in ("1 minute", "59 minutes"):
        assert [attempt(stranger, email=" " * spaces + email) for spaces in range(6)] == [401] * 5 + [429]
        assert f"Try again in {wait}." in words(stranger.post("/sign-in", email=email, password=PASSWORD))
        server.advance(60)
    purge(server.service, OperationsSettings())
    assert (attempt(stranger, email=email), attempt(stranger, email="bob@example.com")) == (429, 401)
    assert attempt(at(server, "192.0.2.2"), PASSWORD) == 303
    server.advance(3600)
    assert attempt(stranger, email=email) == 401


def test_many_addresses_get_fifty_an_hour_and_the_owners_browser_still_gets_in(server):
    _, own = with_password(server)
    _, bobs = with_password(server, "bob@example.com")
    for visitor in (own, bobs):
        visitor.post("/sign-out")
    assert Counter(attempt(at(server, f"192.0.2.{n}")) for n in range(55)) == {401: 50, 429: 5}
    assert (attempt(bobs, PASSWORD), attempt(own, PASSWORD)) == (429, 303)


def test_a_restart_gives_no_new_guesses(server):
    assert [attempt(Visitor(server)) for _ in range(5)] == [401] * 5
    server.stop()
    server.start()
    assert attempt(Visitor(server)) == 429


def test_the_addresses_of_one_ipv6_network_count_as_one(server):
    assert [attempt(at(server, f"2001:db8::{n}")) for n in range(6)] == [401] * 5 + [429]
    assert attempt(at(server, "2001:db8:0:1::1")) == 401


def test_right_passwords_are_not_counted_and_the_owners_browser_has_a_limit_too(server):
    _, own = with_password(server)
    assert {attempt(own, PASSWORD) for _ in range(8)} == {303}
    changes = [own.post("/account/password", current_password="guess", password=PASSWORD) for _ in range(6)]
    assert [change.status_code for change in changes] == [422] * 5 + [429]
    assert "Too many wrong passwords" in words(changes[-1])
    assert attempt(own) == 429


def test_a_new_password_makes_strangers_of_the_browsers_that_knew_the_old_one(server):
    _, former = with_password(server)
    own = at(server, "192.0.2.1")
    attempt(own, PASSWORD)
    own.post("/account/password", current_password=PASSWORD, password="another long password")
    assert [attempt(former) for _ in range(6)] == [401] * 5 + [429]
    assert attempt(own, "another long password") == 303


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_guesses_sent_together_to_two_servers_share_one_limit(server):
    with_password(server)
    with Server(server.environ, port=0, clock=server.clock, scheduler=False) as second:
        strangers = [Visitor(each) for each in (server, second) * 8]
        with ThreadPoolExecutor(len(strangers)) as together:
            assert Counter(together.map(attempt, strangers)) == {401: 5, 429: 11}
