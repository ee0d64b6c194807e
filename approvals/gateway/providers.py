"""The providers: the two that settings give, and any connection to a model server."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import SecretStr

from approvals.connections.cache import CachedConnection
from approvals.connections.credentials import Credentials
from approvals.gateway.settings import GatewaySettings
from approvals.service.connections.model_hosts import deployments_in, is_azure
from approvals.service.connections.opening import OpenConnection


@dataclass(frozen=True)
class Provider:
    name: str
    # Whose API it speaks: `openai` or `anthropic`.
    kind: str
    url: str
    credentials: Credentials = field(repr=False)
    connection: OpenConnection | None = None
    # The model behind each name that is not a model's own.
    deployments: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cached: CachedConnection) -> Self:
        name, target = cached.record.name, cached.record.target
        deployments = deployments_in(target.options.get("deployments", ""))
        return cls(name, target.kind, target.address, cached.credentials, cached.record, deployments)

    @property
    def is_openai_or_azure(self) -> bool:
        return self.url.startswith("https://api.openai.com/") or ".api.openai.com/" in self.url or is_azure(self.url)


def providers_in(settings: GatewaySettings) -> dict[str, Provider | None]:
    """None for one that is off."""
    return {
        "openai": _provider("openai", settings.openai_url, "authorization", "Bearer ", settings.openai_key),
        "anthropic": _provider("anthropic", settings.anthropic_url, "x-api-key", "", settings.anthropic_key),
    }


def _provider(name: str, url: str, header: str, prefix: str, key: SecretStr | None) -> Provider | None:
    if not key:
        return None
    secret = key.get_secret_value()
    return Provider(name, name, url, Credentials({header: prefix + secret}, [secret]))
