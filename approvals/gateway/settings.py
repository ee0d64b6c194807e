from typing import Annotated, ClassVar

from pydantic import Field

from approvals.settings import HeaderSecret, HttpUrl, SettingsGroup
from approvals.values.fields import Count, DurationMs


class GatewaySettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_GATEWAY_"

    openai_key: HeaderSecret | None = None
    """Your OpenAI key, which turns that provider on."""
    openai_url: HttpUrl = "https://api.openai.com/v1"
    """Where OpenAI calls go."""
    anthropic_key: HeaderSecret | None = None
    """Your Anthropic key, which turns that provider on."""
    anthropic_url: HttpUrl = "https://api.anthropic.com"
    """Where Anthropic calls go."""
    # The SDKs give up after ten minutes, and Node's fetch after five.
    wait: DurationMs = 240_000
    """How long a model call waits for a person, or for calls in flight. Keep it below any proxy's idle timeout."""
    max_output_tokens: Annotated[Count, Field(ge=1, le=10**6)] = 16_384
    """The cap added to a request that has none."""
