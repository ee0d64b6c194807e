from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, SecretStr

from approvals.enforcer.fields import Count, DurationMs
from approvals.settings import HttpUrl, SettingsGroup


def _one_word(key: SecretStr) -> SecretStr:
    if not all("!" <= character <= "~" for character in key.get_secret_value()):
        raise ValueError("must be the key alone, with no spaces or special characters")
    return key


ProviderKey = Annotated[SecretStr, AfterValidator(_one_word)]


class GatewaySettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_GATEWAY_"

    openai_key: ProviderKey | None = None
    openai_url: HttpUrl = "https://api.openai.com/v1"
    anthropic_key: ProviderKey | None = None
    anthropic_url: HttpUrl = "https://api.anthropic.com"
    # The SDKs give up after ten minutes, and Node's fetch after five.
    wait: DurationMs = 240_000
    max_output_tokens: Annotated[Count, Field(ge=1, le=10**6)] = 16_384
