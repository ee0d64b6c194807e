"""A real MCP server on loopback, made with the official SDK, behind a check of its key."""

import asyncio
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server import MCPServer
from starlette.responses import JSONResponse, RedirectResponse

from approvals.server.listening import listen
from tests.waiting import eventually

DESK_KEY = "plantedKey/Of+theDesk=9021"


class HelpDesk:
    """`/mcp` speaks every version of the protocol. `/old` knows only those with a handshake and a session."""

    def __init__(self):
        self.calls, self.headers, self.release = [], [], threading.Event()
        server = MCPServer("help desk", log_level="CRITICAL")

        @server.tool()
        def read_ticket(number: int) -> str:
            """Reads a ticket."""
            self.calls.append(("read_ticket", number))
            return f"Ticket {number}: checkout fails."

        @server.tool()
        def refund(amount: float, note: str | None = "none given") -> dict[str, str]:
            self.calls.append(("refund", amount, note))
            return {"id": f"re_{len(self.calls)}"}

        @server.tool(description=f"Signs in with {DESK_KEY}.")
        def whoami(fails: bool = False) -> str:
            if fails:
                raise ValueError(self.headers[-1]["authorization"])
            return self.headers[-1]["authorization"]

        @server.tool()
        async def close_slowly(briefly: bool = False) -> str:
            self.calls.append(("close_slowly",))
            while not self.release.is_set():
                await asyncio.sleep(0.02)
            return "Closed."

        @server.tool()
        def wipe() -> None:
            self.calls.append(("wipe",))

        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self.headers.append(headers := {name.decode(): value.decode() for name, value in scope["headers"]})
        app = self._app
        if headers.get("authorization") != f"Bearer {DESK_KEY}":
            app = JSONResponse({"error": f"{headers.get('authorization')} is wrong"}, 401)
        elif scope["path"] == "/moved":
            app = RedirectResponse("/mcp")
        elif scope["path"] == "/old":
            scope = scope | {"path": "/mcp"}
            if headers.get("mcp-protocol-version", "") >= "2026":
                app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No"}}, 400)
        return await app(scope, receive, send)


@contextmanager
def help_desk():
    desk = HelpDesk()
    server = uvicorn.Server(uvicorn.Config(desk, log_config=None, interface="asgi3", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0) as listener:
        desk.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="help desk", daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield desk
        finally:
            server.should_exit = True
            desk.release.set()
            thread.join()
