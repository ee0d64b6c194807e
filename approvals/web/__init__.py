"""The pages."""

from typing import Any

from a2wsgi import WSGIMiddleware
from flask import Flask

from approvals.service.service import Service


def create_site(service: Service) -> Any:
    return WSGIMiddleware(Flask(__name__))  # type: ignore[arg-type]
