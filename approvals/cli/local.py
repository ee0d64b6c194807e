"""For the commands that work on the server's own database."""

import os

from approvals.service.service import Service
from approvals.service.upkeep.served import last_served


def open_service(*, with_policy: bool = True) -> Service:
    """Its links point to where the server last ran, unless APPROVALS_PUBLIC_URL says otherwise.

    Without the policy it opens even while that file is broken, as it must to halt a key or remove a person.
    """
    service = Service(os.environ if with_policy else {**os.environ, "APPROVALS_POLICY": ""})
    context = service.context
    if "public_url" not in context.settings.model_fields_set and (served := service.read(last_served)):
        context.settings = context.settings.model_copy(update={"public_url": served.public_url})
    return service
