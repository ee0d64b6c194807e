"""Signing a request in, in each of the ways that `--auth` names."""

import asyncio
from base64 import b64encode
from collections.abc import Mapping

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from yarl import URL

from approvals.clock import Clock
from approvals.connections.echoes import masks_for
from approvals.errors import Refusal
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import NotServed
from approvals.service.connections.opening import OpenConnection

# Where the password is shorter than this, the user may be the key.
_SHORTEST_KEY = 16
_LARGEST_TOKEN_REPLY = 64 * 1024
_UNSTATED_LIFETIME_SECONDS = 300
# An access token is renewed after nine tenths of its lifetime.
_USED_MS_PER_SECOND = 900


class Credentials:
    """A header that never changes."""

    def __init__(self, headers: dict[str, str], secrets: list[str]) -> None:
        self._headers = headers
        self.masks = masks_for(secrets)

    async def signed(self, method: str, url: URL, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        """All of the headers to send. Their names are in lower case."""
        return {**headers, **self._headers}

    def forget(self) -> None:
        """Called when the other side has refused the credentials, so that any access token is fetched again."""


def credentials_of(connection: OpenConnection, outbound: Outbound, clock: Clock) -> Credentials:
    auth, secret = connection.target.auth, connection.secret
    if auth == "none":
        return Credentials({}, [])
    if auth == "oauth2":
        return _ClientCredentials(connection, outbound, clock)
    if auth == "aws":
        return _AwsSignature(connection)
    if auth == "basic":
        user, password = secret.split("\n")
        pair = b64encode(f"{user}:{password}".encode()).decode()
        # The user is masked only if it is the key: an email or an account's id appears in ordinary answers.
        user_is_key = len(password) < _SHORTEST_KEY and (not password or len(user) >= _SHORTEST_KEY) and "@" not in user
        return Credentials({"authorization": f"Basic {pair}"}, [pair, user if user_is_key else password])
    if auth == "bearer":
        return Credentials({"authorization": f"Bearer {secret}"}, [secret])
    # The value may be the key with a scheme before it, as in `Token token=KEY`.
    key = max(secret.replace("token=", " ").split(), key=len).strip('"')
    return Credentials({auth.removeprefix("header:"): secret}, [secret, key])


class _Token(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class _ClientCredentials(Credentials):
    def __init__(self, connection: OpenConnection, outbound: Outbound, clock: Clock) -> None:
        self._name, self._options = connection.name, connection.target.options
        self._outbound, self._clock = outbound, clock
        self._client_id, self._secret = connection.secret.split("\n")
        super().__init__({}, [self._secret])
        self._token, self._renew_ms = "", 0
        self._fetching = asyncio.Lock()

    async def signed(self, method: str, url: URL, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        async with self._fetching:
            if self._clock.now_ms() >= self._renew_ms:
                token = await self._fetch()
                # The token before it may still be good, and a call that carried it may still be answered.
                self.masks = masks_for([self._secret, self._token, token.access_token])
                self._token = token.access_token
                lifetime_s = token.expires_in or _UNSTATED_LIFETIME_SECONDS
                self._renew_ms = self._clock.now_ms() + int(lifetime_s * _USED_MS_PER_SECOND)
        return {**headers, "authorization": f"Bearer {self._token}"}

    def forget(self) -> None:
        self._renew_ms = 0

    async def _fetch(self) -> _Token:
        url, headers, form = ClientAuth(self._client_id, self._secret).prepare(
            "POST",
            self._options["token_url"],
            {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"},
            prepare_token_request("client_credentials", scope=self._options.get("scope")),
        )
        to, document = f"the token server of {self._name}", b""
        try:
            async with self._outbound.request("POST", URL(url, encoded=True), headers, form.encode(), to=to) as answer:
                while len(document) <= _LARGEST_TOKEN_REPLY and (piece := await answer.content.readany()):
                    document += piece
        except Refusal as fault:
            raise NotServed(fault.code, fault.message) from fault.__cause__
        if answer.status >= 500:
            raise NotServed("upstream_unreachable", f"There was no token from {to}, which answered {answer.status}.")
        try:
            token = msgspec.json.decode(document, type=_Token, strict=False)
            if answer.status == 200 and token.access_token.isprintable():
                return token
        except msgspec.DecodeError:
            pass
        raise NotServed(
            "secret_refused", f"There was no token from {to}, which answered {answer.status}. Tell an admin."
        )


class _AwsSignature(Credentials):
    def __init__(self, connection: OpenConnection) -> None:
        self._keys, self._options = connection.secret.split("\n"), connection.target.options
        super().__init__({}, self._keys[1:])

    async def signed(self, method: str, url: URL, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        return await asyncio.to_thread(self._sign, method, url, headers, body)

    def _sign(self, method: str, url: URL, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        # Loading botocore takes a noticeable time, and most servers never need it.
        from botocore import auth, awsrequest, credentials

        service = self._options["aws_service"]
        request = awsrequest.AWSRequest(method, str(url), dict(headers), body)
        if "x-amz-trailer" in headers:
            request.context["checksum"] = {"request_algorithm": {"in": "trailer"}}
        signer = auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth
        signer(credentials.Credentials(*self._keys), service, self._options["aws_region"]).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}
