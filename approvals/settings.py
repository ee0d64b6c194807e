"""The server's settings, each read from an `APPROVALS_` environment variable."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from platformdirs import user_data_path
from pydantic import AfterValidator, AnyHttpUrl, Field, SecretStr, TypeAdapter, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from approvals.enforcer.fields import describe_faults, field_faults
from approvals.errors import SetupError
from approvals.resources import DEFAULT_POLICY

DEFAULT_PORT = 8470

S = TypeVar("S", bound=BaseSettings)


def _http_url(text: str) -> str:
    return str(TypeAdapter(AnyHttpUrl).validate_python(text)).rstrip("/")


HttpUrl = Annotated[str, AfterValidator(_http_url)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class EnvironmentSettings(BaseSettings):
    """The base of every group of settings. An empty variable counts as unset."""

    model_config = SettingsConfigDict(env_prefix="APPROVALS_", env_ignore_empty=True, str_strip_whitespace=True)


class Settings(EnvironmentSettings):
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("approvals"))
    database_url: SecretStr | None = None
    policy: UserPath = DEFAULT_POLICY
    public_url: HttpUrl = f"http://127.0.0.1:{DEFAULT_PORT}"
    secret_key: Annotated[SecretStr, Field(min_length=16)] | None = None


def load_settings(group: type[S], **overrides: Any) -> S:
    """Reads a group of settings. Overrides that are None leave the environment's value in place."""
    try:
        return group(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        prefix = group.model_config.get("env_prefix", "")
        faults = {name and f"{prefix}{name.upper()}": fault for name, fault in field_faults(error).items()}
        raise SetupError(describe_faults(faults)) from None
