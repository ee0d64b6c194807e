"""What an admin says of a new connection, apart from its secret."""

import re
from typing import Annotated, Self
from urllib.parse import quote, urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from pydantic import AfterValidator, StringConstraints, ValidationInfo, model_validator

from approvals.service.connections.model_hosts import base_url, deployments_in, usual_auth
from approvals.settings import is_loopback
from approvals.store.tables.connections import ConnectionKind, Target
from approvals.values.destinations import parse_destination
from approvals.values.fields import Input, Line, LowerName

_HEADER_AUTH = re.compile(r"header\s*:\s*([a-z0-9_-]{1,64})")
_FRAMING_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")
_PUBLIC_KEY = re.compile(r"(?:ssh-(?:ed25519|rsa)|ecdsa-sha2-nistp\d+)\s+AAAA\S+")
# Each option, the way of signing in that it belongs to, and whether that needs it.
OPTIONS = {
    "host_key": ("key", True),
    "token_url": ("oauth2", True),
    "scope": ("oauth2", False),
    "aws_region": ("aws", True),
    "aws_service": ("aws", True),
}


def _name(name: str) -> str:
    # It is a part of a URL's path, and of an MCP tool's name, where two underscores end it.
    if len(name) > 32 or not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name):
        raise ValueError("must be at most 32 letters and digits, with single dashes or underscores between them")
    return name


def _url_with_query(text: str, *, has_secret: bool = True) -> str:
    try:
        place = parse_destination(text if "://" in text else f"https://{text}")
    except ValueError:
        raise ValueError("must be a URL, such as https://api.example.com/v1") from None
    parts = urlsplit(place.text)
    if place.scheme != "https" and not (place.scheme == "http" and (is_loopback(place.host) or not has_secret)):
        raise ValueError("must begin with https://, unless its host is loopback")
    if "@" in parts.netloc or parts.fragment:
        raise ValueError("must have no user, password or fragment")
    if len(place.paths) > 1 or {".", ".."} & set(parts.path.split("/")):
        raise ValueError("must have a plain path")
    return quote(place.text, safe="%/:[]@?&=+,!$'()*")


def _url(text: str, *, has_secret: bool = True) -> str:
    if "?" in text:
        raise ValueError("must have no query")
    return _url_with_query(text, has_secret=has_secret)


def _model_url(text: str, info: ValidationInfo) -> str:
    return base_url(info.field_name or "", _url(text, has_secret=info.data.get("auth") != "none"))


def _deployments(text: str) -> str:
    return ", ".join(f"{name}={model}" for name, model in deployments_in(text).items())


def _ssh_address(text: str) -> str:
    how = "must be USER@HOST, or USER@HOST:PORT"
    try:
        place = parse_destination("ssh://" + text.removeprefix("ssh://"))
    except ValueError:
        raise ValueError(how) from None
    if not re.fullmatch(r"ssh://\w[\w.$-]*@[^/?#@]+", place.text, re.ASCII):
        raise ValueError(how)
    return place.text


def _auth(text: str) -> str:
    if (named := _HEADER_AUTH.fullmatch(text)) and named[1] not in _FRAMING_HEADERS:
        return f"header:{named[1]}"
    if text not in ("bearer", "basic", "oauth2", "aws", "none"):
        raise ValueError("must be bearer, basic, header:NAME, oauth2 or aws, or for a model server none")
    return text


def _host_keys(text: str) -> str:
    """One key a line. A line of known_hosts, a .pub file and all that ssh-keyscan prints may be given as they are."""
    keys = [" ".join(key.split()) for key in _PUBLIC_KEY.findall(text)]
    try:
        if all(load_ssh_public_key(key.encode()) for key in keys or [""]):
            return "\n".join(dict.fromkeys(keys))
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise ValueError('must be the server\'s public key, such as "ssh-ed25519 AAAA...", as ssh-keyscan prints it')


_AwsName = Annotated[LowerName, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")]


class NewConnection(Input):
    name: Annotated[LowerName, AfterValidator(_name)]
    url: Annotated[Line, AfterValidator(_url)] | None = None
    ssh: Annotated[Line, AfterValidator(_ssh_address)] | None = None
    mcp: Annotated[Line, AfterValidator(_url)] | None = None
    auth: Annotated[LowerName, AfterValidator(_auth)] | None = None
    # These come after `auth`, since a server that needs no secret needs no HTTPS.
    openai: Annotated[Line, AfterValidator(_model_url)] | None = None
    anthropic: Annotated[Line, AfterValidator(_model_url)] | None = None
    deployments: Annotated[str, StringConstraints(max_length=10_000), AfterValidator(_deployments)] | None = None
    environment: LowerName | None = None
    host_key: Annotated[str, StringConstraints(max_length=10_000), AfterValidator(_host_keys)] | None = None
    token_url: Annotated[Line, AfterValidator(_url_with_query)] | None = None
    scope: Line | None = None
    aws_region: _AwsName | None = None
    aws_service: _AwsName | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if [self.url, self.ssh, self.mcp, self.openai, self.anthropic].count(None) != 4:
            raise ValueError("A connection needs exactly one of url, ssh, mcp, openai and anthropic")
        if self.openai or self.anthropic:
            if self.environment:
                raise ValueError("environment does not apply to a model server, whose calls are all reads")
        elif self.deployments or self.auth == "none":
            raise ValueError(
                f"{'deployments' if self.deployments else 'auth none'} applies only to openai and anthropic"
            )
        if self.ssh and self.auth:
            raise ValueError("auth does not apply to ssh, which signs in with a private key")
        for option, (auth, is_needed) in OPTIONS.items():
            applies, way = self.target.auth == auth, "ssh" if auth == "key" else f"auth {auth}"
            if getattr(self, option) and not applies:
                raise ValueError(f"{option} applies only to {way}")
            if applies and is_needed and not getattr(self, option):
                raise ValueError(f"{option} is required for {way}")
        return self

    @property
    def target(self) -> Target:
        options = {name: value for name in (*OPTIONS, "deployments") if (value := getattr(self, name))}
        if self.ssh:
            return Target("ssh", self.ssh, "key", options)
        if models := self.openai or self.anthropic:
            kind: ConnectionKind = "openai" if self.openai else "anthropic"
            return Target(kind, models, self.auth or usual_auth(kind, models), options)
        # An MCP server's URL is its one endpoint, where a final slash may matter.
        address = self.mcp or (self.url or "").rstrip("/")
        return Target("mcp" if self.mcp else "http", address, self.auth or "bearer", options)
