"""The server's settings, each an `APPROVALS_` variable.

They are read from a mapping that is passed in, never from the process: a throw-away server in someone's tests must
not pick up their real database or Slack workspace.
"""

import re
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, ClassVar, Literal, TypeVar

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
)

from approvals.errors import SetupError
from approvals.resources import DEFAULT_POLICY
from approvals.values.durations import DAY_MS, parse_duration
from approvals.values.fields import AnyCase, Count, DurationMs, describe_faults, field_faults

SHORTEST_SECRET = 16
DEFAULT_PORT = 8470


def _http_url(text: str) -> str:
    try:
        return str(AnyHttpUrl(text)).rstrip("/")
    except ValidationError:
        raise ValueError("must be a URL that begins with http:// or https://") from None


HttpUrl = Annotated[str, AfterValidator(_http_url)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class SettingsGroup(BaseModel):
    """Each field is the variable of its name, in capitals, after `prefix`. Its docstring goes into the manual."""

    model_config = ConfigDict(frozen=True)
    prefix: ClassVar[str] = "APPROVALS_"

    @classmethod
    def variables(cls) -> dict[str, str]:
        """By field."""
        return {name: cls.prefix + name.upper() for name in cls.model_fields}


class Settings(SettingsGroup):
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("approvals"))
    """Holds the SQLite database and `secret.key`. By default, the user's data folder, such as
    `~/.local/share/approvals`."""
    database_url: SecretStr | None = None
    """A PostgreSQL URL, such as `postgresql://user:password@host/name`. Without it, the server uses SQLite."""
    database_direct_url: SecretStr | None = None
    """PostgreSQL's own address, if that URL leads to a pooler."""
    policy: UserPath = DEFAULT_POLICY
    """The policy file. By default, the shipped one."""
    public_url: HttpUrl = f"http://127.0.0.1:{DEFAULT_PORT}"
    """Where people reach the server, for every link. By default, where it listens."""
    secret_key: Annotated[SecretStr, Field(min_length=SHORTEST_SECRET)] | None = None
    """At least 16 characters. By default, one is made and kept in `secret.key`. A database opens only with its own
    secret."""
    next_secret_key: Annotated[SecretStr, Field(min_length=SHORTEST_SECRET)] | None = None
    """The secret to rotate to."""

    @property
    def database(self) -> str:
        url = self.database_url
        return url.get_secret_value() if url else f"sqlite:///{self.data_dir.resolve() / 'approvals.db'}"

    @property
    def direct_database(self) -> str | None:
        return self.database_direct_url.get_secret_value() if self.database_direct_url else None

    @property
    def secret_file(self) -> Path:
        return self.data_dir / "secret.key"

    @property
    def next_secret_file(self) -> Path:
        return self.data_dir / "secret.key.next"

    def make_data_dir(self) -> None:
        if not (self.database_url and self.secret_key):
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _networks(text: str) -> list[str]:
    try:
        return [str(ip_network(word, strict=False)) for word in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError("must be addresses or networks, such as 127.0.0.1, 10.0.0.0/8") from None


def _one_word(secret: SecretStr) -> SecretStr:
    if not all("!" <= character <= "~" for character in secret.get_secret_value()):
        raise ValueError("must be the key alone, with no spaces or special characters")
    return secret


# It travels in a header.
HeaderSecret = Annotated[SecretStr, AfterValidator(_one_word)]


def parse_age(text: str) -> int:
    """A bare 90 would be seconds, and whoever typed it meant days."""
    if not any(character.isalpha() for character in text):
        raise ValueError('must have a unit, such as "90d"')
    if re.search(r"\d ?m\b", text, re.IGNORECASE):
        raise ValueError('must say "min" for minutes, or days for months')
    if re.search(r"\d ?(y|mo)", text, re.IGNORECASE):
        raise ValueError('must be in days or weeks, such as "730d"')
    return parse_duration(text, most_ms=36_600 * DAY_MS)


def parse_run_age(text: str) -> int:
    if (age_ms := parse_age(text)) < DAY_MS:
        raise ValueError("must be at least 1d, since a stopped run can still be settled or granted a budget")
    return age_ms


class OperationsSettings(SettingsGroup):
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    """`text` or `json`."""
    log_requests: Annotated[Literal["none", "failed", "all"], AnyCase] = "failed"
    """Which requests are logged: `failed` (status 400 and up), `all` or `none`."""
    metrics_token: Annotated[HeaderSecret, Field(min_length=16)] | None = None
    """Turns `/metrics` on, and reads nothing else. At least 16 characters."""
    rate_limit: Annotated[Count, Field(ge=1)] | None = None
    """Requests a second for each agent key, in each process."""
    trusted_proxies: Annotated[list[str], BeforeValidator(_networks)] = Field(default_factory=list)
    """Whose `X-Forwarded-` headers count, such as `127.0.0.1, 10.0.0.0/8`."""
    keep_arguments: Annotated[int, BeforeValidator(parse_age)] | None = None
    """How long ended cards keep their arguments, such as `90d`. By default, forever."""
    keep_runs: Annotated[int, BeforeValidator(parse_run_age)] | None = None
    """How long ended tasks are kept: at least `1d`, and by default forever."""
    archive_dir: UserPath | None = None
    """Where runs are written before they are deleted."""
    shutdown_delay: DurationMs = 0
    """How long a stopping server goes on serving, while `/readyz` fails."""
    shutdown_grace: DurationMs = 10_000
    """How long requests then have to finish. Raise it if models stream through the gateway."""


S = TypeVar("S", bound=SettingsGroup)


def load_settings(group: type[S], environ: Mapping[str, str]) -> S:
    try:
        return group.model_validate(_values(group, environ))
    except ValidationError as error:
        faults = {name and group.prefix + name.upper(): fault for name, fault in field_faults(error).items()}
        raise SetupError(describe_faults(faults)) from None


def load_if_set(group: type[S], environ: Mapping[str, str]) -> S | None:
    return load_settings(group, environ) if _values(group, environ) else None


def _values(group: type[SettingsGroup], environ: Mapping[str, str]) -> dict[str, str]:
    """A blank variable counts as unset."""
    values = {name: environ.get(variable, "").strip() for name, variable in group.variables().items()}
    return {name: value for name, value in values.items() if value}
