"""The API behind the benchmark's connection, on the port that it is given."""

import os
import sys

import uvloop
from aiohttp import web

MEGABYTE = os.urandom(1_000_000)


async def record(request: web.Request) -> web.Response:
    await request.read()
    return web.json_response({"id": f"re_{os.urandom(8).hex()}", "status": "succeeded", "details": "word " * 200})


async def download(request: web.Request) -> web.StreamResponse:
    response, megabytes = web.StreamResponse(), int(request.match_info["megabytes"])
    response.content_length = megabytes * len(MEGABYTE)
    await response.prepare(request)
    for _ in range(megabytes):
        await response.write(MEGABYTE)
    return response


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.get("/files/{megabytes}", download), web.route("*", "/v1/{rest:.*}", record)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
