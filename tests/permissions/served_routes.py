"""The routes that a server really has."""

import re

from approvals.api.endpoints import ENDPOINTS
from approvals.gateway.endpoints import ROUTES
from approvals.web.app import create_app


def shape(route):
    """A route without the names of its parameters."""
    return re.sub(r"\{[^}]*\}|<[^>]*>", "*", route)


def routes_of(setup):
    found = [name for router in setup.routers for route in router.routes for name in _served_by(route)]
    for rule in create_app(setup.server.service).url_map.iter_rules():
        found += [f"{method} {rule.rule}" for method in rule.methods - {"HEAD", "OPTIONS"}]
    return [shape(route) for route in found]


def _served_by(route):
    """A route that names no methods chooses among them itself."""
    if route.methods:
        return [f"{method} {route.path}" for method in route.methods - {"HEAD"}]
    if route.path == "/gateway/{rest:path}":
        bases = {"openai": "/gateway/openai/v1", "anthropic": "/gateway/anthropic"}
        return [name.replace(" ", f" {bases[kind]}") for kind, names in ROUTES.items() for name in names]
    if route.path == "/v1/{rest:path}":
        return []
    return [f"{each.method} {each.path}" for each in ENDPOINTS if each.path == route.path] or [f"ANY {route.path}"]
