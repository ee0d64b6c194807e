"""The connections that an agent may use, found without opening a run, whose time would begin to pass."""

from typing import NamedTuple

from approvals.enforcer.policy.model import Profile
from approvals.errors import Forbidden
from approvals.service.connections.manage import ConnectionView, connection_view
from approvals.service.connections.opening import OpenConnection, open_connection, require_unchanged
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.inputs import Opening
from approvals.service.permissions.access import callers_run, live_key
from approvals.service.permissions.callers import Agent
from approvals.service.runs.open_run import permitted_profile
from approvals.service.runs.task_ids import task_row_id
from approvals.store.tables.connections import Connection
from approvals.store.tables.runs import Run, Task


class Usable(NamedTuple):
    profile: Profile
    connections: list[ConnectionView]

    def is_blocked(self, name: str) -> bool:
        """Whatever its arguments."""
        return any(rule.blocked and not rule.where for _, rule in self.profile.rules_named(name))


def usable_connections(db: Db, agent: Agent, opening: Opening | None) -> Usable:
    """A run token has no `opening`."""
    key = live_key(db, agent)
    if opening is None:
        name = callers_run(db, agent, agent.run_id or "").profile
    else:
        task = db.get(Task, task_row_id(db.context, key.id, opening.task_id or ""))
        run = db.get(Run, task.latest_run_id) if task else None
        name = run.profile if run else opening.profile or "default"
    profile = permitted_profile(db, key, name)
    rows = (db.get(Connection, listed) for listed in dict.fromkeys(profile.connections))
    return Usable(profile, [connection_view(row) for row in rows if row])


def require_usable(db: Db, agent: Agent, opening: Opening | None, connection: OpenConnection) -> None:
    """For a call that costs and changes nothing, and so is no action."""
    require_unchanged(db, connection)
    if connection.name not in usable_connections(db, agent, opening).profile.connections:
        raise Forbidden("blocked", f"The run's profile does not list the connection {connection.name}.")


def open_for_listing(tx: Tx, agent: Agent, name: str) -> OpenConnection:
    """For one of `usable_connections`. Asking an MCP server for its tools is a use of the secret, so it is recorded."""
    key, connection = live_key(tx, agent), open_connection(tx, name)
    record_admin(tx, "connection.listed", connection=connection.name, address=connection.target.address, key=key.id)
    return connection
