"""One route, tried with whatever a caller holds."""

import re
from functools import cache
from urllib.parse import urljoin, urlsplit

from approvals.service.people_and_keys.people import create_user_token
from approvals.service.permissions.callers import Operator
from tests.permissions.permission_setup import PURPOSE
from tests.web.visitor import Visitor, signed_in

_TOKEN_DOORS = ("/v1/", "/gateway/", "/connections/", "/mcp", "/metrics", "/slack/")
_TRACES = re.compile(rf"{PURPOSE}|customer\.test")
_REFUSED = (401, 403, 404)


class Route:
    def __init__(self, setup, route, body=None, *, readers):
        self._world, self._body, self._readers = setup, body or {}, readers
        self._method, self._path = route.replace("ANY ", "POST ").split()
        self._is_page = not self._path.startswith(_TOKEN_DOORS)

    def ready(self, caller, targets):
        url = self._world.server.url + self._path.format_map(targets)
        body = {
            name: value.format_map(targets) if isinstance(value, str) else value for name, value in self._body.items()
        }
        browser, token = self._holds(caller, targets)
        headers = {"X-Approvals-Task": targets.name, "X-Approvals-Wait": "0", "anthropic-version": "2023-06-01"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        # Everyone has a good CSRF token, so that it is never the reason for a refusal.
        content = {"data": body | {"csrf_token": _csrf_token(browser)}} if self._is_page else {"json": body}
        options = (content if self._method == "POST" else {}) | ({"params": "once"} if self._path == "/live" else {})

        def attempt(has_changed):
            answer = browser.http.request(self._method, url, headers=headers, allow_redirects=False, **options)
            assert caller in self._readers or not _TRACES.search(answer.text), f"{caller} saw another's run"
            assert self._method == "POST" or not has_changed(), "a GET changed something"
            if "sign-out" in self._path:
                return self._signed_out(caller, browser, answer)
            # It answers everyone alike, and tells afterwards which cards were denied.
            return has_changed() if self._path == "/cards/deny" else self._got_through(browser, answer)

        return attempt

    def _holds(self, caller, targets):
        setup = self._world
        stranger = setup.browsers.setdefault("nobody", Visitor(setup.server))
        if caller == "admin at the wrong door":
            return (stranger, setup.tokens["admin"]) if self._is_page else (setup.browsers["admin"], None)
        token = targets.opened["token"] if caller == "run token" else setup.tokens.get(caller)
        return setup.browsers.get(caller, stranger), token

    def _got_through(self, browser, answer):
        if answer.is_redirect:
            onwards = urljoin(answer.url, answer.headers["Location"])
            if urlsplit(onwards).path == "/sign-in":
                return False
            return self._method == "POST" or self._got_through(browser, browser.get(onwards, allow_redirects=False))
        # The fake provider's own answer to a route that it lacks.
        if answer.text == "404: Not Found":
            return True
        assert answer.ok or answer.status_code in _REFUSED or (self._is_page and answer.status_code == 422), answer.text
        return answer.status_code not in _REFUSED and "event: signed-out" not in answer.text

    def _signed_out(self, caller, browser, answer):
        """Everyone ends at the sign-in page, but only someone who got through has their cookie taken away."""
        if "Max-Age=0" not in answer.headers.get("Set-Cookie", ""):
            return False
        setup, person = self._world, self._world.people[caller]
        setup.browsers[caller] = signed_in(setup.server, person)
        setup.tokens[caller] = setup.server.service.write(create_user_token, Operator(), person.email)
        return not browser.signed_in


@cache
def _csrf_token(browser):
    return browser.csrf_token()
