"""Reading a database's URL."""

import re
from contextlib import suppress
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from approvals.errors import SetupError

_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^/?@]*,[^/?@]*)([/?].*)?")


def parse_url(text: str) -> URL:
    how = "APPROVALS_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:////path/to/file.db"
    try:
        url = _with_several_hosts(*parts.groups("")) if (parts := _SEVERAL_HOSTS.fullmatch(text)) else make_url(text)
    except (ArgumentError, ValueError):
        raise SetupError(how) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:") or url.query:
        raise SetupError(how)
    return url


def parse_direct_url(text: str) -> URL:
    with suppress(SetupError):
        if (url := parse_url(text)).get_backend_name() == "postgresql":
            return url
    raise SetupError("APPROVALS_DATABASE_DIRECT_URL must look like postgresql://user:password@host/name")


def _with_several_hosts(start: str, hosts: str, end: str) -> URL:
    """libpq's `one:5432,two:5433`, which SQLAlchemy reads only in the query. Messages name the first host."""
    urls = [make_url(start + host.strip() + end) for host in hosts.split(",")]
    return urls[0].update_query_dict(
        {
            "host": ",".join(unquote(url.host or "") for url in urls),
            "port": ",".join(str(url.port or "") for url in urls),
        }
    )
