"""The policy in force, as an admin sees it."""

from dataclasses import dataclass
from pathlib import Path

from approvals.service.context import Db
from approvals.service.installation.policy_in_force import ServerFile, server_files
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager
from approvals.service.policy_file import LoadedPolicy


@dataclass(frozen=True, slots=True)
class PolicyPage:
    path: Path
    loaded: LoadedPolicy
    # Why the file as it now stands was not taken.
    fault: str | None
    # The servers whose own file is not the one in force.
    behind: dict[str, ServerFile]


def policy_in_force(db: Db, manager: Manager) -> PolicyPage:
    require_admin(db, manager)
    file = db.context.policy_file
    files = server_files(db)
    behind = {name: one for name, one in files.items() if one.version != file.in_force.version and not one.has_stopped}
    holders = (Path(one.path) for one in files.values() if one.version == file.in_force.version)
    path = next(holders, file.path) if file.differs else file.path
    return PolicyPage(path, file.in_force, file.fault and file.fault.removeprefix(f"{file.path}: "), behind)
