"""Calling a provider. Only listed headers pass, in either direction."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from starlette.requests import Request
from yarl import URL

from approvals.gateway.providers import Provider
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import NotServed

_SENT_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")
_SENT_PARAMETERS = ("beta", "limit", "after_id", "before_id")
_RETURNED_HEADERS = (
    b"content-type",
    b"request-id",
    b"x-request-id",
    b"retry-after",
    b"x-should-retry",
    b"x-ratelimit-",
    b"anthropic-ratelimit-",
)


@asynccontextmanager
async def call_provider(
    outbound: Outbound, provider: Provider, request: Request, content: bytes
) -> AsyncIterator[aiohttp.ClientResponse]:
    query = {name: value for name, value in request.query_params.items() if name in _SENT_PARAMETERS}
    url = URL(provider.url + provider.path_of(request)).with_query(query)
    headers = _sent_headers(request) | provider.credentials
    async with outbound.request(request.method, url, headers, content, to=provider.name, codes="provider") as answer:
        _refuse_wrong_settings(provider, answer.status)
        yield answer


def _sent_headers(request: Request) -> dict[str, str]:
    stated = {name: ",".join(request.headers.getlist(name)) for name in _SENT_HEADERS if name in request.headers}
    return stated | {"content-type": "application/json"}


def _refuse_wrong_settings(provider: Provider, status: int) -> None:
    # The provider's own 401 quotes part of the key, and would send the caller off to check the wrong one.
    if status == 401:
        raise NotServed("provider_key_refused", f"The server's key for {provider.name} was refused. Tell its operator.")
    if 300 <= status < 400:
        raise NotServed("provider_redirected", f"The server's URL for {provider.name} redirects. Tell its operator.")


def returned_headers(answer: aiohttp.ClientResponse) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in answer.raw_headers if name.lower().startswith(_RETURNED_HEADERS)]
