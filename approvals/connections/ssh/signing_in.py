"""Reaching an SSH server with the connection's keys, and nothing from this machine's own SSH set-up."""

import asyncio
import getpass
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from approvals.relay.refusals import NotServed
from approvals.service.connections.opening import OpenConnection

if TYPE_CHECKING:
    import asyncssh

_CONNECT_SECONDS = 15
_KEEPALIVE_SECONDS = 15


async def sign_in(connection: OpenConnection) -> "asyncssh.SSHClientConnection":
    """Any failure is `NotServed`. The caller closes it."""
    options = await asyncio.to_thread(_options, connection)
    import asyncssh

    place, name = urlsplit(connection.target.address), connection.name
    try:
        return await asyncssh.connect(place.hostname or "", place.port or 22, options=options, config=None)
    except asyncssh.HostKeyNotVerifiable as error:
        raise NotServed("wrong_host_key", f"The host key of {name} is not the pinned one. Tell an admin.") from error
    except asyncssh.KeyExchangeFailed as error:
        code = "wrong_host_key" if "host key" in error.reason else "upstream_unreachable"
        words = "has no host key of the pinned type" if code == "wrong_host_key" else "shares no cipher with the server"
        raise NotServed(code, f"{name} {words}. Tell an admin.") from error
    except asyncssh.PermissionDenied as error:
        raise NotServed("secret_refused", f"The server's key for {name} was refused. Tell an admin.") from error
    except (asyncssh.Error, OSError) as error:
        raise NotServed("upstream_unreachable", f"The server could not connect to {name}.") from error


def _options(connection: OpenConnection) -> "asyncssh.SSHClientConnectionOptions":
    # Loading asyncssh takes a noticeable time, as does reading an RSA key, and most servers never need either.
    import asyncssh

    try:
        getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name. asyncssh wants one, though only for config files.
        os.environ["LOGNAME"] = "approvals"
    try:
        key = asyncssh.import_private_key(connection.secret)
        host_keys = [asyncssh.import_public_key(line) for line in connection.target.options["host_key"].splitlines()]
    except asyncssh.KeyImportError:
        raise NotServed("secret_refused", f"A key of {connection.name} is of a kind that cannot be used.") from None
    return asyncssh.SSHClientConnectionOptions(
        config=None,
        username=urlsplit(connection.target.address).username,
        client_keys=[key],
        known_hosts=(host_keys, [], []),
        preferred_auth="publickey",
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
        connect_timeout=_CONNECT_SECONDS,
        keepalive_interval=_KEEPALIVE_SECONDS,
    )
