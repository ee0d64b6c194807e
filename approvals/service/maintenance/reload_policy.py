"""Putting an edited policy file in force without a restart."""

import logging

from approvals.service.cards.standing_uses import end_lapsed_standing
from approvals.service.context import Tx
from approvals.service.events import record_admin
from approvals.service.policy_file import LoadedPolicy
from approvals.service.service import Service
from approvals.store.tables.replays import PolicyVersion

log = logging.getLogger(__name__)


def reload_policy(service: Service) -> None:
    """A broken edit never replaces a working policy."""
    policy_file = service.context.policy_file
    fault_before = policy_file.fault
    if edit := policy_file.edited():
        service.write(_record_edit, edit)
        policy_file.in_force = edit
        service.write(end_lapsed_standing)
        log.info("Policy %s is now in force", edit.version)
    elif policy_file.fault and policy_file.fault != fault_before:
        log.error("Keeping policy %s, because the file is broken: %s", policy_file.in_force.version, policy_file.fault)


def _record_edit(tx: Tx, edit: LoadedPolicy) -> None:
    record_admin(tx, "policy.loaded", version=edit.version)
    store_version(tx, edit)


def store_version(tx: Tx, loaded: LoadedPolicy) -> None:
    """A replay must know under which policy each action was decided."""
    if tx.get(PolicyVersion, loaded.version) is None:
        tx.add(PolicyVersion, id=loaded.version, text=loaded.text)
