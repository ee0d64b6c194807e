import asyncio
import contextlib
import json
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from aiohttp import web

from tests.fakes.loopback import LoopbackServer

from .formats import FORMATS, MIDWAY, PAUSE, CountTokens, Messages, Responses, server_sent
from .script import Failure, Reply, Request, ToolCall

Answer = str | ToolCall | list[ToolCall] | Reply | Failure
Step = Answer | Callable[[Request], Answer]


class FakeModels(LoopbackServer):
    """Chat completions, responses and messages, streamed or not, and embeddings.

        with FakeModels(ToolCall("search", {"query": "x"}), Reply("Found.", usage=Usage(900, 20))) as models:
            openai.OpenAI(base_url=models.openai_url, api_key=models.api_key)
            anthropic.Anthropic(base_url=models.url, api_key=models.api_key)
            ...
            assert models.requests[-1].tool_results == ["..."]

    Each valid request takes the next step, and `default` once they run out. A step is text, a tool call, a list of
    parallel tool calls, a `Reply`, a `Failure`, or a quick function from the `Request` to one of those.
    Counting tokens takes no step. Usage is as scripted, whatever the request's size or `max_tokens`.
    """

    # An empty one stands for a server that needs none.
    api_key = "fake-provider-key"

    def __init__(self, *steps: Step, default: Step = "Done.", record: bool = True):
        self.default = default
        self.requests: list[Request] = []
        self._steps, self._record = deque(steps), record
        self._released = asyncio.Event()

    @property
    def openai_url(self) -> str:
        return f"{self.url}/v1"

    def script(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def forget(self) -> None:
        """Start afresh, for a fake that tests share."""
        self.release()
        self._steps.clear()
        self.requests.clear()

    def release(self) -> None:
        """Let every request that has arrived so far go past its pause."""
        released, self._released = self._released, asyncio.Event()
        self._loop.call_soon_threadsafe(released.set)

    def summary(self) -> str:
        return f"Last requests: {[(request.path, request.status) for request in self.requests[-10:]]}"

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.post(path, self._serve) for path in FORMATS),
            web.post("/openai/{azure:.*}", self._serve),
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{id:.*}", self._show_model),
        ]

    async def _show_model(self, http: web.Request) -> web.Response:
        return web.json_response({"id": http.match_info["id"], "object": "model"})

    async def _list_models(self, http: web.Request) -> web.Response:
        if Messages.key(http.headers) != self.api_key:
            return web.json_response(Messages.error(401, "The API key is not valid."), status=401)
        return web.json_response({"object": "list", "data": [{"id": "fake-model"}], "has_more": False})

    async def _serve(self, http: web.Request) -> web.StreamResponse:
        request = Request(http.path, http.query_string, http.headers, await _read_body(http))
        released = self._released
        if self._record:
            self.requests.append(request)
        try:
            return await self._answer(http, request, released)
        except ConnectionError:
            request.abandoned = True
            raise
        finally:
            request.done = True

    async def _answer(self, http: web.Request, request: Request, released: asyncio.Event) -> web.StreamResponse:
        api = _format_at(request.path)
        reply = self._refusal(api, request) or (Reply() if isinstance(api, CountTokens) else self._next_step(request))
        if isinstance(reply, Reply) and request.body.get("stream"):
            request.status = 200
            return await self._stream(http, request, reply, released)
        if isinstance(reply, Reply) and (
            reply.midway == "error" or (reply.fails_first and not isinstance(api, Responses))
        ):
            reply = Failure(500)
        if isinstance(reply, Failure):
            request.status = reply.status
            return web.json_response(api.error(reply.status, reply.message), status=reply.status, headers=reply.headers)
        if reply.midway == "cut":
            return self.hang_up(http)
        if reply.midway == "pause":
            await self._pause(request, released)
        request.status = 200
        response = web.json_response(api.whole(reply, request.body))
        if reply.gzip:
            response.enable_compression(web.ContentCoding.gzip)
        return response

    async def _stream(self, http: web.Request, request: Request, reply: Reply, released: asyncio.Event):
        api, midway = _format_at(request.path), reply.midway
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        await response.prepare(http)
        for event in api.events(reply, request.body):
            if event is PAUSE:
                await self._pause(request, released)
            elif event is not MIDWAY:
                await response.write(server_sent(event))
            elif midway == "cut":
                self.hang_up(http)
                break
            elif midway == "error":
                await response.write(server_sent(api.stream_error()))
                break
            elif midway == "pause":
                await self._pause(request, released)
        return response

    async def _pause(self, request: Request, released: asyncio.Event) -> None:
        request.paused = True
        self.changed()
        await released.wait()
        request.paused = False

    def _refusal(self, api, request: Request) -> Failure | None:
        if api.key(request.headers) != self.api_key:
            return Failure(401, "The API key is not valid.")
        if missing := [name for name in api.required if name not in request.body]:
            return Failure(400, f"The body must be a JSON object with: {', '.join(missing)}.")
        if isinstance(api, Messages) and "anthropic-version" not in request.headers:
            return Failure(400, "The anthropic-version header is required.")
        if (request.body.get("thinking") or {}).get("budget_tokens", -1) >= (request.body.get("max_tokens") or 0):
            return Failure(400, "max_tokens must be greater than thinking.budget_tokens.")
        if request.body.get("stream_options") and (isinstance(api, Messages) or not request.body.get("stream")):
            return Failure(400, "stream_options is only for OpenAI's streams.")
        return None

    def _next_step(self, request: Request) -> Reply | Failure:
        step = self._steps.popleft() if self._steps else self.default
        match step(request) if callable(step) else step:
            case str(text):
                return Reply(text)
            case ToolCall() as call:
                return Reply(tool_calls=[call])
            case list(calls):
                return Reply(tool_calls=calls)
            case answer:
                return answer


@contextlib.contextmanager
def models_process() -> Iterator[str]:
    """Yield the URL of a `FakeModels` in a process of its own, which shares no interpreter lock with a benchmark."""
    command, root = [sys.executable, "-m", "tests.fakes.models"], Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().strip()
        if not url:
            raise RuntimeError("The fake model server did not start.")
        yield url


def _format_at(path: str):
    """Azure has the same formats under paths of its own."""
    return FORMATS[re.sub(r"^/openai(/v1|/deployments/[^/]+)?", "/v1", path)]


async def _read_body(http: web.Request) -> dict:
    try:
        body = json.loads(await http.read())
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
