"""HTTP requests to the outside, over pooled connections, with each failure told apart by what may have been done."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, ClassVar

import aiohttp
from pydantic import AfterValidator, SecretStr
from yarl import URL

from approvals.aiohttp_sessions import new_session
from approvals.errors import SetupError
from approvals.relay.refusals import BadGateway, NotServed
from approvals.settings import SettingsGroup, UserPath, load_settings
from approvals.values.globs import Globs

_CONNECT_SECONDS = 10
# A write sent just as the other side closes an idle connection is left in doubt. Servers wait 2 s or more to close one.
_IDLE_SECONDS_FOR_WRITES = 1


def _proxy_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    try:
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return SecretStr(str(proxy))
    except ValueError:
        pass
    raise ValueError("must be a URL, such as http://proxy.example.com:3128")


class OutboundSettings(SettingsGroup):
    prefix: ClassVar[str] = "APPROVALS_OUTBOUND_"

    proxy: Annotated[SecretStr, AfterValidator(_proxy_url)] | None = None
    """A proxy for HTTPS calls, such as `http://user:password@proxy.example.com:3128`."""
    no_proxy: str = ""
    """Hosts and domains to reach directly, separated by commas."""
    ca_file: UserPath | None = None
    """PEM certificates to trust as well as the system's."""


class Outbound:
    def __init__(self, environ: Mapping[str, str]) -> None:
        settings = load_settings(OutboundSettings, environ)
        self._proxy = settings.proxy.get_secret_value() if settings.proxy else None
        direct = [name.lstrip(".") for name in settings.no_proxy.replace(",", " ").split()]
        self._direct = Globs(pattern for name in direct for pattern in (name, f"*.{name}"))
        self.tls = _trusting(settings)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def proxy_for(self, url: URL) -> str | None:
        """Plain HTTP goes direct, since a proxy would see its credential."""
        return None if url.scheme != "https" or self._direct.match(url.host or "") else self._proxy

    @asynccontextmanager
    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes,
        *,
        to: str,
        codes: str = "upstream",
        writes: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Follows no redirect. Leaving the block early drops the connection, which tells the other side to stop.

        An error's words name `to`, and its code begins with `codes`.
        """
        try:
            async with self._session(writes).request(
                method,
                url,
                headers=headers,
                data=body or None,
                skip_auto_headers=("content-type",),
                allow_redirects=False,
                proxy=self.proxy_for(url),
                ssl=self.tls,
                middlewares=(_without_resending,) if writes else (),
            ) as answer:
                yield answer
        except aiohttp.ClientConnectorCertificateError as error:
            hint = f"For a private authority, the server needs {OutboundSettings.prefix}CA_FILE."
            raise NotServed(f"{codes}_untrusted", f"The certificate of {to} is not trusted. {hint}") from error
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError) as error:
            raise NotServed(f"{codes}_unreachable", f"The server's proxy did not connect it to {to}.") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotServed(f"{codes}_unreachable", f"The server could not connect to {to}.") from error
        except aiohttp.ClientError as error:
            raise BadGateway(f"{codes}_broke_off", f"The answer from {to} broke off.") from error

    def _session(self, writes: bool) -> aiohttp.ClientSession:
        # A session can be made only on the running loop.
        if writes not in self._sessions:
            idle = {"idle_seconds": _IDLE_SECONDS_FOR_WRITES} if writes else {}
            self._sessions[writes] = new_session(connect_seconds=_CONNECT_SECONDS, **idle)
        return self._sessions[writes]

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


async def _without_resending(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On these two errors aiohttp would send a PUT or a DELETE a second time."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def _trusting(settings: OutboundSettings) -> ssl.SSLContext | bool:
    """The system's authorities, and the private one as well."""
    if settings.ca_file is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(settings.ca_file)
    except OSError:
        raise SetupError(f"{settings.prefix}CA_FILE must be a file of PEM certificates: {settings.ca_file}") from None
    return context
