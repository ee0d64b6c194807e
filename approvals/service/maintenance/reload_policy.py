"""Keeping a server in step with its policy file, and with the other servers' files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from approvals.errors import Unavailable
from approvals.service.cards.standing_uses import end_lapsed_standing
from approvals.service.context import Db
from approvals.service.installation.policy_in_force import (
    GONE_AFTER_MS,
    POLICY,
    Occasion,
    follow_policy,
    report_file,
    report_stop,
    version_in_force,
)
from approvals.service.installation.secret_in_force import SECRET, follow_rotation
from approvals.service.service import Service
from approvals.store.tables.installation import Fact
from approvals.store.transaction import Transaction

_REPORT_EVERY_MS = 5000

log = logging.getLogger(__name__)


@contextmanager
def sharing_policy(service: Service, server: str) -> Iterator[None]:
    """For as long as a server runs. `server` is its name among the others."""
    service.context.policy_file.server = server
    _report(service, "started")
    if not service.store.database.is_sqlite:
        service.store.on_begin = _follow_secret_and_policy
    try:
        yield
    finally:
        # If the stop cannot be reported, the other servers notice that this one has stopped reporting.
        if not (service.store.database.is_sqlite or service.store.writer.is_stalled):
            with suppress(Unavailable):
                service.write(report_stop)


def _follow_secret_and_policy(db: Db) -> None:
    """Only a write follows the policy, since a read may see the database as it was before the latest change."""
    if isinstance(db, Transaction):
        db.load(Fact, [SECRET, POLICY])
        follow_policy(db)
    follow_rotation(db)


def reload_policy(service: Service) -> None:
    """A broken edit never replaces a working policy."""
    file = service.context.policy_file
    fault_before = file.fault
    if edit := file.edited():
        file.own, file.has_unreported_edit = edit, True
    elif file.fault and file.fault != fault_before:
        log.error("Keeping policy %s, because the file is broken: %s", file.in_force.version, file.fault)
    if file.has_unreported_edit:
        _report(service, "edited")
    elif not service.store.database.is_sqlite:
        is_due = service.clock.now_ms() - file.reported_ms >= _REPORT_EVERY_MS
        # A server with nothing to write must follow too, for what its pages show.
        if is_due or service.read(version_in_force) != file.followed_version:
            _report(service, "running")


def _report(service: Service, occasion: Occasion) -> None:
    file, now_ms = service.context.policy_file, service.clock.now_ms()
    # After an outage every server has been silent, so none may take the others for gone.
    is_back = occasion == "started" or now_ms - file.reported_ms > GONE_AFTER_MS / 2
    since_ms = now_ms if is_back else file.reporting_since_ms
    is_alone = service.store.database.is_sqlite
    is_settled = now_ms - since_ms >= GONE_AFTER_MS
    has_changed = service.write(report_file, occasion, is_alone=is_alone, may_drop_silent=is_settled)
    file.reported_ms, file.reporting_since_ms = now_ms, since_ms
    service.write(follow_policy)
    if (has_changed or occasion == "edited") and not file.unreadable_version:
        service.write(end_lapsed_standing)
    file.has_unreported_edit = False
    if file.differs and not file.has_warned:
        log.warning("%s is not in force: another server has the newer policy %s", file.path, file.followed_version)
    file.has_warned = file.differs
