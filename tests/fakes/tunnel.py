"""An outbound HTTP proxy, which connects its callers to one loopback port and nowhere else."""

import asyncio
import base64
from contextlib import suppress

from tests.fakes.loopback import LoopbackServer


class Tunnel(LoopbackServer):
    def __init__(self, user_and_password):
        self._signed_in = b"Basic " + base64.b64encode(user_and_password.encode())
        self.destination, self.carried = None, b""

    async def _listen(self):
        self._runner = self
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]

    async def cleanup(self):
        self._server.close()

    async def _connect(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.carried += head
        if not (head.startswith(f"CONNECT 127.0.0.1:{self.destination} ".encode()) and self._signed_in in head):
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.destination)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        return None

    async def _copy(self, reader, writer):
        try:
            with suppress(ConnectionError):
                while piece := await reader.read(65536):
                    self.carried += piece
                    writer.write(piece)
        finally:
            writer.close()
