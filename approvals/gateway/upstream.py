"""Calling a provider. Only listed headers pass, in either direction."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from starlette.requests import Request
from yarl import URL

from approvals.connections.echoes import Replacer
from approvals.gateway.endpoints import Endpoint
from approvals.gateway.providers import Provider
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import NotServed

_SHORTEST_REAL_KEY = 16
_SENT_HEADERS = ("anthropic-version", "anthropic-beta", "anthropic-workspace-id", "openai-beta", "user-agent")
_SENT_PARAMETERS = ("beta", "limit", "after_id", "before_id", "api-version")
_RETURNED_HEADERS = (
    b"content-type",
    b"request-id",
    b"x-request-id",
    b"retry-after",
    b"x-should-retry",
    b"x-ratelimit-",
    b"anthropic-ratelimit-",
)


class Upstream:
    def __init__(self, outbound: Outbound, provider: Provider, endpoint: Endpoint, request: Request) -> None:
        query = {name: value for name, value in request.query_params.items() if name in _SENT_PARAMETERS}
        self._outbound, self._provider, self._method = outbound, provider, request.method
        self._url, self._headers = URL(endpoint.url, encoded=True).with_query(query), _sent_headers(request)

    @asynccontextmanager
    async def call(self, content: bytes) -> AsyncIterator[aiohttp.ClientResponse]:
        provider, method, url = self._provider, self._method, self._url
        headers = await provider.credentials.signed(method, url, self._headers, content)
        async with self._outbound.request(method, url, headers, content, to=provider.name, codes="provider") as answer:
            _refuse_wrong_settings(provider, answer.status)
            yield answer

    async def read(self, answer: aiohttp.ClientResponse) -> bytes:
        return self.masking(answer).whole(await answer.read())

    def masking(self, answer: aiohttp.ClientResponse) -> Replacer:
        """A local server's short key may be an ordinary word, which a model is free to say."""
        shortest = 0 if answer.status >= 400 else _SHORTEST_REAL_KEY
        masks = self._provider.credentials.masks
        return Replacer({form: mask for form, mask in masks.items() if len(form) >= shortest})


def _sent_headers(request: Request) -> dict[str, str]:
    stated = {name: ",".join(request.headers.getlist(name)) for name in _SENT_HEADERS if name in request.headers}
    return stated | {"content-type": "application/json"}


def _refuse_wrong_settings(provider: Provider, status: int) -> None:
    # The provider's own 401 quotes part of the key, and would send the caller off to check the wrong one.
    if status == 401:
        provider.credentials.forget()
        raise NotServed("provider_key_refused", f"The server's key for {provider.name} was refused. Tell its operator.")
    if 300 <= status < 400:
        raise NotServed("provider_redirected", f"The server's URL for {provider.name} redirects. Tell its operator.")


def returned_headers(answer: aiohttp.ClientResponse) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in answer.raw_headers if name.lower().startswith(_RETURNED_HEADERS)]
