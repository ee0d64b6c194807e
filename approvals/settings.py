"""The server's settings, each an `APPROVALS_` variable.

They are read from a mapping that is passed in, never from the process: a throw-away server in someone's tests must
not pick up their real database or Slack workspace.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from platformdirs import user_data_path
from pydantic import AfterValidator, AnyHttpUrl, BaseModel, ConfigDict, Field, SecretStr, ValidationError

from approvals.enforcer.fields import describe_faults, field_faults
from approvals.errors import SetupError
from approvals.resources import DEFAULT_POLICY

DEFAULT_PORT = 8470


def _http_url(text: str) -> str:
    try:
        return str(AnyHttpUrl(text)).rstrip("/")
    except ValidationError:
        raise ValueError("must be a URL that begins with http:// or https://") from None


HttpUrl = Annotated[str, AfterValidator(_http_url)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class SettingsGroup(BaseModel):
    """Each field is the variable of its name, in capitals, after `prefix`."""

    model_config = ConfigDict(frozen=True)
    prefix: ClassVar[str] = "APPROVALS_"


class Settings(SettingsGroup):
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("approvals"))
    database_url: SecretStr | None = None
    policy: UserPath = DEFAULT_POLICY
    public_url: HttpUrl = f"http://127.0.0.1:{DEFAULT_PORT}"
    secret_key: Annotated[SecretStr, Field(min_length=16)] | None = None


S = TypeVar("S", bound=SettingsGroup)


def load_settings(group: type[S], environ: Mapping[str, str]) -> S:
    """A blank variable counts as unset."""
    values = {name: environ.get(group.prefix + name.upper(), "").strip() for name in group.model_fields}
    try:
        return group.model_validate({name: value for name, value in values.items() if value})
    except ValidationError as error:
        faults = {name and group.prefix + name.upper(): fault for name, fault in field_faults(error).items()}
        raise SetupError(describe_faults(faults)) from None
