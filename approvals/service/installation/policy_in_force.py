"""One policy for all servers: of the running servers' files, the newest is in force.

A text is newest when it is first seen, or when a file is edited to it. So a server that restarts with a stale file
changes nothing, and once every server has the same file, that file is the policy.
"""

import logging
from pathlib import Path
from typing import Literal

import msgspec

from approvals.errors import SetupError
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.installation.facts import locked_fact
from approvals.service.policy_file import load_policy
from approvals.store.tables.installation import Fact, PolicyChange
from approvals.store.tables.replays import PolicyVersion

POLICY = "policy"
_FILES = "policy files"

# Long enough for a server to restart without its policy giving way meanwhile.
GONE_AFTER_MS = 30_000
_VERSIONS_RANKED = 1000

Occasion = Literal["started", "edited", "running"]

log = logging.getLogger(__name__)


class ServerFile(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    version: str
    heard_ms: int
    has_stopped: bool = False


class _Files(msgspec.Struct, forbid_unknown_fields=True):
    by_server: dict[str, ServerFile] = {}
    # Versions, the newest last.
    ranking: list[str] = []
    changes: int = 0


def version_in_force(db: Db) -> str | None:
    """None until a server has started."""
    fact = db.get(Fact, POLICY)
    return fact.value if fact else None


def server_files(db: Db) -> dict[str, ServerFile]:
    return _decoded(db.get(Fact, _FILES)).by_server


def follow_policy(db: Db) -> None:
    """Begins every write of a server, so that none decides under a policy that another server has replaced."""
    file, version = db.context.policy_file, version_in_force(db)
    if version is None or version == file.followed_version:
        return
    try:
        file.in_force = (
            file.own
            if version == file.own.version
            else load_policy(Path(version), db.require(PolicyVersion, version).text)
        )
    except SetupError as error:
        file.unreadable_version = version
        log.error("This server decides nothing, because its release cannot read the policy in force: %s", error)
    else:
        file.unreadable_version = None
        log.info("Policy %s is now in force", version)


def report_file(tx: Tx, occasion: Occasion, *, is_alone: bool, may_drop_silent: bool) -> bool:
    """Notes this server's file, and puts the newest of all servers' files in force. True if that is a change."""
    fact = locked_fact(tx, _FILES, "{}")
    files, file = _decoded(fact), tx.context.policy_file
    own, servers = file.own, files.by_server
    is_newest = occasion == "edited" or own.version not in files.ranking
    if is_newest:
        earlier = [version for version in files.ranking[-_VERSIONS_RANKED:] if version != own.version]
        files.ranking = [*earlier, own.version]
        if tx.get(PolicyVersion, own.version) is None:
            tx.add(PolicyVersion, id=own.version, text=own.text)

    others = [each for name, each in servers.items() if name != file.server]
    if occasion == "started" and (is_alone or all(each.has_stopped for each in others)):
        servers.clear()
    for name in list(servers) if may_drop_silent else ():
        if tx.now_ms - servers[name].heard_ms >= GONE_AFTER_MS:
            del servers[name]
    # Workers share a name, and one that has yet to see an edit must not undo it.
    if is_newest or occasion == "started" or file.server not in servers or servers[file.server].version == own.version:
        servers[file.server] = ServerFile(str(file.path.absolute()), own.version, tx.now_ms)

    rank = {version: place for place, version in enumerate(files.ranking)}
    name = max(servers, key=lambda name: (rank.get(servers[name].version, -1), name == file.server))
    is_own_doing = name == file.server and occasion != "running"
    changes_before = files.changes
    _put_in_force(tx, files, name, occasion if is_own_doing else "outlasted")
    fact.value = msgspec.json.encode(files).decode()
    return files.changes > changes_before


def report_stop(tx: Tx) -> None:
    fact = tx.require_for_update(Fact, _FILES)
    files = _decoded(fact)
    if own := files.by_server.get(tx.context.policy_file.server):
        own.heard_ms, own.has_stopped = tx.now_ms, True
        fact.value = msgspec.json.encode(files).decode()


def _put_in_force(tx: Tx, files: _Files, server: str, cause: str) -> None:
    fact, file = locked_fact(tx, POLICY), files.by_server[server]
    if fact.value == file.version:
        return
    change = {"version": file.version, "server": server, "path": file.path, "cause": cause}
    if fact.value:
        record_admin(tx, "policy.loaded", **change)
    fact.value, files.changes = file.version, files.changes + 1
    tx.add(PolicyChange, number=files.changes, at_ms=tx.now_ms, **change)


def _decoded(fact: Fact | None) -> _Files:
    return msgspec.json.decode(fact.value, type=_Files) if fact else _Files()
