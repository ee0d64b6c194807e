"""The HTTP API as one token's holder sees it, with no client in between."""

import urllib3


class Api:
    def __init__(self, url, token, headers=None):
        self.url, self.token, self._headers = url, token, headers or {}
        self._pool = urllib3.PoolManager(maxsize=64, retries=False, timeout=90)

    def send(self, method, path, body=None, *, key=None, raw=None):
        """The response, whatever its status."""
        headers = {"Authorization": f"Bearer {self.token}"} | ({"Idempotency-Key": key} if key else {})
        return self._pool.request(method, self.url + path, json=body, body=raw, headers=headers | self._headers)

    def get(self, path):
        return _succeeded(self.send("GET", path))

    def post(self, path, key=None, **body):
        return _succeeded(self.send("POST", path, body, key=key))

    def refused(self, path, **body):
        """The problem document of a POST that must be refused."""
        response = self.send("POST", path, body)
        assert 400 <= response.status < 500, response.data
        return response.json()

    def open(self, **body):
        return self.post("/v1/runs", **body)

    def ask(self, run, name="look_up", *, wait=0, key=None, **fields):
        """A tool is a read unless `effect` says otherwise; `effect=None` leaves it undeclared."""
        return self.post(f"/v1/runs/{run['id']}/actions?wait={wait}", key, name=name, **{"effect": "read"} | fields)

    def settle(self, decision, outcome="succeeded", **fields):
        return self.post(f"/v1/actions/{decision['action_id']}/settle", outcome=outcome, **fields)

    def run(self, run):
        return self.get(f"/v1/runs/{run['id']}")


def _succeeded(response):
    assert response.status in (200, 201), (response.status, response.data)
    return response.json()
