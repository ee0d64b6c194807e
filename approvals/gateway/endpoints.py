"""The only routes that are forwarded, and where each goes."""

import re
from typing import NamedTuple

from approvals.errors import NotFound
from approvals.gateway.providers import Provider
from approvals.model_calls import Api

# Each route's API, or None where the route costs nothing.
ROUTES: dict[str, dict[str, Api | None]] = {
    "openai": {
        "POST /chat/completions": "chat",
        "POST /responses": "responses",
        "POST /responses/compact": "compact",
        "POST /embeddings": "embeddings",
        "POST /responses/input_tokens": None,
        "GET /models": None,
        "GET /models/{id}": None,
    },
    "anthropic": {
        "POST /v1/messages": "messages",
        "POST /v1/messages/count_tokens": None,
        "GET /v1/models": None,
        "GET /v1/models/{id}": None,
    },
}
# An id may have slashes. No part of it begins with a dot, so it cannot lead to another route.
_MODEL_ID = re.compile(r"(?<=/models/)\w(?:[\w.:@+-]|%3[Aa]|%40|(?:/|%2[Ff])(?=\w))*\Z", re.ASCII)
_AZURE_PATH = re.compile(r"/openai(?:/v1|/deployments/(?P<deployment>\w[\w.-]*))?(?P<route>/.*)", re.ASCII)


class Endpoint(NamedTuple):
    url: str
    api: Api | None
    # Azure ignores the body's model if the path names a deployment.
    deployment: str | None = None


def endpoint_at(provider: Provider, method: str, path: str) -> Endpoint:
    """`path` is what follows the provider's name, still escaped."""
    route, url, deployment = path, provider.url + path, None
    if provider.kind == "openai":
        if provider.url.endswith("/openai/v1") and (azure := _AZURE_PATH.fullmatch(path)):
            route, deployment = azure["route"], azure["deployment"]
            url = provider.url.removesuffix("/openai/v1") + path
        elif path.startswith("/v1/"):
            route = path.removeprefix("/v1")
            url = provider.url + route
        else:
            raise NotFound("not_found", f"The base URL must end in /gateway/{provider.name}/v1.")
    routes, named = ROUTES[provider.kind], f"{method} {_MODEL_ID.sub('{id}', route)}"
    if named not in routes or "{" in route:
        raise NotFound("not_metered", f"The gateway cannot meter this route. It forwards only: {', '.join(routes)}.")
    return Endpoint(url, routes[named], deployment)
