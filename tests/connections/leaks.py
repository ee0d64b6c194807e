"""Everywhere that a planted secret could turn up, outside the answers that a test has seen itself."""

from tests.cli.runner import Shell
from tests.http import Api
from tests.web.visitor import signed_in


def all_that_is_kept_or_shown(server, connection):
    admin, person = signed_in(server), Api(server.url, server.approver.token)
    paths = [f"/admin/connections{rest}" for rest in ("", f"/{connection}", f"/{connection}/change")]
    paths += ["/audit", "/audit/export", "/runs/export.csv", "/decisions"]
    paths += [f"/runs/{run['id']}" for run in person.get("/v1/runs")["items"][:3]]
    pages = [admin.get(path) for path in paths]
    assert all(page.ok for page in pages)
    files = (path for path in server.service.context.settings.data_dir.rglob("*") if path.is_file())
    stored = b"".join(path.read_bytes() for path in files).decode("latin-1")
    commands = ("connections list --json", "audit export --details")
    return "".join([*(page.text for page in pages), *map(Shell.beside(server).out, commands), stored])
