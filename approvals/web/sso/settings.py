"""The provider, and what its claims stand for. Setting none turns it off; setting only some is an error."""

import re
from collections.abc import Set
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from approvals.settings import HttpUrl, SettingsGroup

_SLACK_ISSUER = "https://slack.com"
_GOOGLE_ISSUER = "https://accounts.google.com"


def _issuer(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ValueError("must begin with https://, unless the provider is on this machine")
    return url.removesuffix("/.well-known/openid-configuration")


def _values(text: str) -> list[str]:
    """Splits at commas only, since a provider's group may have spaces in its name."""
    return [value.strip().lower() for value in text.split(",") if value.strip()]


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs = [(entry.rpartition("=")[0] or entry, entry.rpartition("=")[2]) for entry in _values(text)]
    if any(value.startswith("=") or not 0 < len(group) <= 256 for value, group in pairs):
        raise ValueError("must be a list such as eng-platform=platform, finance")
    return [(value.strip(), group.strip()) for value, group in pairs]


def _scopes(text: str) -> str:
    return " ".join(dict.fromkeys(["openid", *text.replace(",", " ").split()]))


def _slack_team(text: str) -> str:
    if not re.fullmatch(r"T[A-Z0-9]{2,30}", text.upper()):
        raise ValueError("must be a Slack workspace id, such as T012AB3CD")
    return text.upper()


Values = Annotated[frozenset[str], BeforeValidator(_values)]


class SsoSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_OIDC_"

    issuer: Annotated[HttpUrl, AfterValidator(_issuer)]
    """The provider's address: HTTPS, unless it is on loopback."""
    client_id: str
    """From the application that you registered there."""
    client_secret: SecretStr
    """From the application that you registered there."""
    name: str | None = None
    """The name on the sign-in button."""
    scopes: Annotated[str, AfterValidator(_scopes)] = "openid profile email"
    """Add `groups` if the provider sends groups only when asked."""
    trust_email: bool = False
    """Accepts an email that comes with neither `email_verified` nor `xms_edov`. Safe only if nobody can choose their
    own address."""
    slack_team: Annotated[str, AfterValidator(_slack_team)] | None = None
    """The one Slack workspace whose members may sign in. Required with Slack."""
    claim: str = "groups"
    """The top-level claim that gives roles and groups."""
    admins: Values = frozenset()
    """Values of that claim that give the role, separated by commas, in any case. The highest role wins."""
    approvers: Values = frozenset()
    """Values of that claim that give the role, separated by commas, in any case. The highest role wins."""
    viewers: Values = frozenset()
    """Values of that claim that give the role, separated by commas, in any case. The highest role wins."""
    groups: Annotated[frozenset[tuple[str, str]], BeforeValidator(_pairs)] = frozenset()
    """Values that give a group: `value=group`, or a bare value for a group of that name."""

    @model_validator(mode="after")
    def _slack_has_a_team(self) -> Self:
        if self.issuer == _SLACK_ISSUER and not self.slack_team:
            raise ValueError(f"Slack vouches for members of any workspace, so set {self.prefix}SLACK_TEAM to yours")
        return self

    @property
    def label(self) -> str:
        return self.name or ("Slack" if self.slack_team else "single sign-on")

    @property
    def prompt_for_another_account(self) -> str:
        """Many providers refuse `select_account`, and Google does not have `login`."""
        return "select_account" if self.issuer == _GOOGLE_ISSUER else "login"

    @property
    def maps_claims(self) -> bool:
        return bool(self.admins or self.approvers or self.viewers or self.groups)

    def role_for(self, values: Set[str]) -> str | None:
        roles = {"admin": self.admins, "approver": self.approvers, "viewer": self.viewers}
        return next((role for role, wanted in roles.items() if wanted & values), None)

    def groups_for(self, values: Set[str]) -> frozenset[str]:
        return frozenset(group for value, group in self.groups if value in values)
