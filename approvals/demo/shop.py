"""The small service that the demo's agent works on, on loopback. All but its build farm takes a key."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

TICKET = 1042
_USD_PER_BUILD_MINUTE = Decimal("0.10")
_BUILD_MINUTES = {"full": 82, "quick": 14}
_PAGES: dict[str, Json] = {
    f"/tickets/{TICKET}": {
        "subject": "Checkout fails with a discount code",
        "customer": "dana@bakery.example",
        "duplicates": list(range(TICKET + 1, TICKET + 10)),
    },
    "/logs/checkout": {"error": "ZeroDivisionError in apply_discount", "count": 37},
}


class Shop(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Only the approvals server is given it.
        self.key = secrets.token_urlsafe()
        # The path of every write that it has carried out.
        self.writes: list[str] = []

    def carry_out(self, path: str, body: Json) -> Json:
        self.writes.append(path)
        receipt: Json = {"id": f"{path.split('/')[1].removesuffix('s')}-{len(self.writes)}"}
        if path == "/builds":
            cost = _BUILD_MINUTES[body["suite"]] * _USD_PER_BUILD_MINUTE
            receipt |= {"cost_usd": str(cost), "passed": body["branch"] != "main"}
        return receipt


class _Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        if not self._has_the_key():
            self.send_error(401)
        elif self.path in _PAGES:
            self._reply(_PAGES[self.path])
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/builds" or self._has_the_key():
            self._reply(self.server.carry_out(self.path, body))
        else:
            self.send_error(401)

    def _has_the_key(self) -> bool:
        return self.headers["Authorization"] == f"Bearer {self.server.key}"

    def _reply(self, document: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The agent narrates its own calls."""


@contextmanager
def open_shop() -> Iterator[Shop]:
    with Shop() as shop:
        threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield shop
        finally:
            shop.shutdown()
