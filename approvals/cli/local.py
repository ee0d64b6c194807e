"""For the commands that work on the server's own database."""

import os

from approvals.service.service import Service


def open_service() -> Service:
    return Service(os.environ)
