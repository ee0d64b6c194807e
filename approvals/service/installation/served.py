"""What the server leaves in its database for the commands that are run beside it."""

import shlex
from pathlib import Path

import msgspec

from approvals.resources import DEFAULT_POLICY
from approvals.service.context import Db, Tx
from approvals.service.installation.facts import locked_fact
from approvals.settings import Settings
from approvals.store.tables.installation import Fact


class Served(msgspec.Struct, forbid_unknown_fields=True):
    """How the server last ran. The shell in which someone types a command seldom has all of its settings."""

    public_url: str
    # None for the shipped one, whose path changes with the installation.
    policy: str | None

    @property
    def policy_path(self) -> Path:
        return Path(self.policy) if self.policy else DEFAULT_POLICY


def remember_server(tx: Tx) -> None:
    path = tx.context.policy_file.path
    is_shipped = path.resolve() == DEFAULT_POLICY.resolve()
    served = Served(tx.context.settings.public_url, None if is_shipped else str(path.absolute()))
    locked_fact(tx, "served").value = msgspec.json.encode(served).decode()


def last_served(db: Db) -> Served | None:
    fact = db.get(Fact, "served")
    return msgspec.json.decode(fact.value, type=Served) if fact else None


def forgotten_policy(settings: Settings, served: Served | None) -> str | None:
    """Why a server must not start with these settings: the shipped policy would drop someone's approvers and quorum."""
    if "policy" in settings.model_fields_set or not (served and served.policy):
        return None
    return (
        f"this database last ran with the policy {served.policy}, and none is named now. "
        f"To keep it, pass `--policy {shlex.quote(served.policy)}` or set APPROVALS_POLICY. "
        f"To change to the shipped policy, pass `--policy {shlex.quote(str(DEFAULT_POLICY))}` once"
    )
