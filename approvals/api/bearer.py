"""Telling who is behind a request's bearer token."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request

from approvals.errors import Unauthenticated
from approvals.service.callers import Agent, Caller
from approvals.service.service import Service
from approvals.service.tokens import authenticate

_MAX_KNOWN_AGENTS = 50_000


class Bearers:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Whose a token is never changes. Whether it is still good is checked by each verb, in its transaction.
        self._known_agents: dict[str, Agent] = {}
        # Threads of its own, so that slow listings cannot keep an approver from being recognised.
        self._threads = ThreadPoolExecutor(4, "approvals-bearer")

    async def caller_of(self, request: Request) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("missing_token", "Send a token as `Authorization: Bearer TOKEN`.")
        return await self.caller_with(token.strip())

    async def caller_with(self, token: str) -> Caller:
        if agent := self._known_agents.get(token):
            return agent
        caller = await asyncio.wrap_future(self._threads.submit(self._service.read, authenticate, token))
        if isinstance(caller, Agent):
            if len(self._known_agents) >= _MAX_KNOWN_AGENTS:
                self._known_agents.clear()
            self._known_agents[token] = caller
        return caller
