"""How the relay and the notifiers both set up aiohttp."""

import aiohttp


def new_session(
    *, connect_seconds: float | None = None, total_seconds: float | None = None, idle_seconds: float = 15
) -> aiohttp.ClientSession:
    """Make it on the running loop. It has only the time limits that are given."""
    return aiohttp.ClientSession(
        # With a limit on connections, calls that wait or hang would hold up the others.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=idle_seconds),
        # A session serves many callers, and one's cookies must not reach another's calls.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=connect_seconds, total=total_seconds),
    )
