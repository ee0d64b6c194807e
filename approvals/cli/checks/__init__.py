"""What the doctor looks at. A check that depends on a broken part is left out, and that is said."""

from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path

from approvals.cli.checks.contents import about_approvers, about_deliveries, about_keys, about_people
from approvals.cli.checks.finding import Finding
from approvals.cli.checks.surroundings import about_channels, about_files, about_public_url, about_settings
from approvals.enforcer.policy.warnings import policy_warnings
from approvals.errors import SetupError, Unavailable
from approvals.service.connections.manage import missing_connection_warnings
from approvals.service.installation.ownership import open_as_it_is
from approvals.service.installation.served import Served, forgotten_policy, last_served
from approvals.service.notifications.channels import stored_channels
from approvals.service.permissions.callers import Operator
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings, load_settings


def examine(environ: Mapping[str, str]) -> Iterator[Finding]:
    yield from about_settings(environ)
    try:
        settings = load_settings(Settings, environ)
    except SetupError:
        yield Finding("warning", "the rest", "Not checked. Mend the settings, and run this again.")
        return
    served_channels: list[str] = []
    try:
        with open_as_it_is(environ) as store, store.reading() as db:
            yield Finding("ok", "database", f"{store.database.url.set(query={})} opens with this secret.")
            yield from _about_wakeups(store.relay.check)
            served = last_served(db)
            if fault := forgotten_policy(settings, served):
                yield Finding("warning", "policy", f"`approvals serve` would refuse these settings: {fault}.")
            settings = _as_last_served(settings, served)
            served_channels = sorted(stored_channels(db))
            yield from about_people(db)
            yield from about_deliveries(db)
            if policy_file := (yield from _about_policy(settings.policy)):
                db.context.policy_file = policy_file
                yield from about_approvers(db)
                yield from about_keys(db)
                for warning in missing_connection_warnings(db, Operator(), policy_file.in_force.policy):
                    yield Finding("warning", "policy", warning)
    except (SetupError, Unavailable) as error:
        yield Finding("fault", "database", f"{str(error).rstrip('.')}. People, keys and deliveries were not checked.")
        yield from _about_policy(settings.policy)
    yield from about_channels(environ, served_channels)
    yield from about_files(settings)
    yield from about_public_url(settings.public_url, environ)


def _about_wakeups(check: Callable[[], None]) -> Iterator[Finding]:
    try:
        check()
    except SetupError as error:
        yield Finding("fault", "database", f"`approvals serve` would refuse these settings: {error}.")


def _as_last_served(settings: Settings, served: Served | None) -> Settings:
    """The server may have been given its policy and its port as options."""
    known = {"public_url": served.public_url, "policy": served.policy_path} if served else {}
    return settings.model_copy(update={name: known[name] for name in known.keys() - settings.model_fields_set})


def _about_policy(path: Path) -> Generator[Finding, None, PolicyFile | None]:
    try:
        policy_file = PolicyFile(path)
    except SetupError as error:
        yield Finding("fault", "policy", f"{error}. Mend the file, or name another with APPROVALS_POLICY.")
        return None
    yield Finding("ok", "policy", f"{path} is valid.")
    for warning in policy_warnings(policy_file.in_force.policy):
        yield Finding("warning", "policy", warning)
    return policy_file
