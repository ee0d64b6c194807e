"""For the commands that work on the server's own database."""

import os
from pathlib import Path

from approvals.cli.output import note
from approvals.errors import SetupError
from approvals.service.installation.ownership import database_place, has_database
from approvals.service.installation.served import last_served
from approvals.service.service import Service
from approvals.settings import Settings, load_settings


def open_service(*, may_create: bool = False) -> Service:
    """Its links point to where the server last ran, unless APPROVALS_PUBLIC_URL says otherwise.

    It has the shipped policy, so it opens even while the real one is broken, as it must to halt a key.
    """
    settings = load_settings(Settings, os.environ)
    is_new = not has_database(settings)
    check = f"check APPROVALS_{'DATABASE_URL' if settings.database_url else 'DATA_DIR'}"
    if is_new and not may_create:
        raise SetupError(f"there is no database at {database_place(settings)}: {check}, or start the server once")
    service = Service({**os.environ, "APPROVALS_POLICY": ""})
    if is_new:
        note(f"Note: made a new database at {database_place(settings)}. If the server already has one, {check}.")
    if "public_url" not in settings.model_fields_set and (served := service.read(last_served)):
        service.context.settings = service.context.settings.model_copy(update={"public_url": served.public_url})
    return service


def served_policy_path(service: Service) -> Path:
    """The policy file that the server last ran with, or before its first run the one that the settings name."""
    served = service.read(last_served)
    return served.policy_path if served else load_settings(Settings, os.environ).policy
