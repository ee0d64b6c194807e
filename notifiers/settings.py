"""Each channel's settings. Setting none of a channel's turns it off; setting only some is an error."""

import base64
import re
from collections.abc import Mapping
from email.utils import parseaddr
from fnmatch import filter as matching
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, FilePath, SecretStr, model_validator

from approvals.service.notifications.notices import NOTICE_EVENTS
from approvals.settings import HttpUrl, SettingsGroup, is_loopback, load_if_set
from approvals.values.fields import AnyCase, safe_name
from approvals.values.recipients import parse_mailbox

WEBHOOK_EVENTS = (
    *(f"card.{name}" for name in ("filed", "voted", "escalated", "approved", "denied", "expired", "cancelled")),
    *("card.claimed", "card.voided"),
    *(f"run.{name}" for name in ("opened", "stopped", "needs_grant", "granted", "declined", "started", "unclaimed")),
    "run.unheld",
    *NOTICE_EVENTS,
    "audit.checkpoint",
)
_IMPLICIT_TLS_PORT = 465
_SHORTEST_WEBHOOK_KEY = 24


def _token(prefix: str) -> AfterValidator:
    def validate(secret: SecretStr) -> SecretStr:
        token = secret.get_secret_value()
        if not (token.startswith(prefix) and token.isascii() and token.isprintable()):
            raise ValueError(f"must be the token that begins with {prefix}")
        return secret

    return AfterValidator(validate)


class SlackSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_SLACK_"

    bot_token: Annotated[SecretStr, _token("xoxb-")]
    """The Bot User OAuth Token."""
    channel: str
    """Where cards go, unless the policy names a `slack_channel`."""
    app_token: Annotated[SecretStr, _token("xapp-")] | None = None
    """Turns Socket Mode on."""
    signing_secret: SecretStr | None = None
    """Turns `POST /slack/events` on. Set this or the app token."""
    api_url: HttpUrl = "https://slack.com/api"
    """Where Slack's API is."""

    @model_validator(mode="after")
    def _can_hear_answers(self) -> Self:
        if not (self.app_token or self.signing_secret):
            raise ValueError(
                f"Slack's buttons need {self.prefix}APP_TOKEN (Socket Mode) or {self.prefix}SIGNING_SECRET (HTTP)"
            )
        return self


def _webhook_secret(secret: SecretStr) -> SecretStr:
    how = f"must be whsec_ and then at least {_SHORTEST_WEBHOOK_KEY} random bytes in base64: openssl rand -base64 32"
    try:
        key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except ValueError:
        raise ValueError(how) from None
    if len(key) < _SHORTEST_WEBHOOK_KEY:
        raise ValueError(how)
    return secret


def _webhook_events(text: str) -> set[str]:
    events: set[str] = set()
    for pattern in text.lower().replace(",", " ").split() or [text]:
        if not (found := matching(WEBHOOK_EVENTS, pattern)):
            raise ValueError(f"has {safe_name(pattern)}, which matches none of {', '.join(WEBHOOK_EVENTS)}")
        events.update(found)
    return events


class WebhookSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_WEBHOOK_"

    url: AnyHttpUrl
    """Where events are posted."""
    secret: Annotated[SecretStr, AfterValidator(_webhook_secret)]
    """Signs them: `whsec_`, then at least 24 random bytes in base64."""
    events: Annotated[frozenset[str], BeforeValidator(_webhook_events)] = frozenset(WEBHOOK_EVENTS)
    """The events to send, such as `run.*, card.filed`. By default, all."""


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", text):
        raise ValueError("must be a host name or an address alone, with no scheme or port")
    return text


def _sender(text: str) -> str:
    if not (text.isprintable() and parse_mailbox(parseaddr(text)[1])):
        raise ValueError("must be one email address, such as approvals@example.com")
    return text


class SmtpSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_SMTP_"

    host: Annotated[str, AfterValidator(_host)]
    """The mail server, with no scheme or port."""
    sender: Annotated[str, AfterValidator(_sender)]
    """The From address."""
    port: Annotated[int, Field(ge=1, le=65535)] = 587
    """The mail server's port."""
    username: str | None = None
    """Set both or neither. The password never leaves the machine without TLS."""
    password: SecretStr | None = None
    """Set both or neither. The password never leaves the machine without TLS."""
    tls: Annotated[Literal["starttls", "implicit", "off"], AnyCase] | None = None
    """By default, `implicit` on port 465, `off` on loopback and otherwise `starttls`."""
    ca_file: FilePath | None = None
    """PEM certificates to trust instead of the system's. The certificate is always verified."""

    @model_validator(mode="after")
    def _sign_in_is_whole_and_private(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError(f"set both {self.prefix}USERNAME and {self.prefix}PASSWORD, or neither")
        if self.password and self.tls == "off" and not is_loopback(self.host):
            raise ValueError(f"{self.prefix}TLS=off would send {self.prefix}PASSWORD over the network in the clear")
        return self

    @property
    def security(self) -> str:
        if self.tls:
            return self.tls
        if self.port == _IMPLICIT_TLS_PORT:
            return "implicit"
        return "off" if is_loopback(self.host) else "starttls"


def _apprise_urls(text: str) -> list[str]:
    # Apprise takes a while to load, and most servers start without it.
    from .apprise_urls import service_name

    # A comma may also stand inside a URL, as between recipients.
    urls = list(dict.fromkeys(re.split(r"[\s,]*\s[\s,]*|,+(?=\w+://)", text.strip(","))))
    for number, url in enumerate(urls, 1):
        if service_name(url) is None:
            raise ValueError(f"has a URL that Apprise cannot use (number {number}). Try it with `apprise --dry-run`")
    return urls


class AppriseSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_APPRISE_"

    urls: Annotated[list[SecretStr], BeforeValidator(_apprise_urls)]
    """Apprise URLs, separated by spaces or commas."""


def check_settings(environ: Mapping[str, str]) -> list[str]:
    """The names of the channels that are set up. Raises `SetupError` for one that is set up wrongly."""
    groups: dict[str, type[SettingsGroup]] = {
        "slack": SlackSettings,
        "webhook": WebhookSettings,
        "email": SmtpSettings,
        "apprise": AppriseSettings,
    }
    return [name for name, group in groups.items() if load_if_set(group, environ)]
