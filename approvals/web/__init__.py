"""The pages."""

from approvals.web.site import create_site

__all__ = ["create_site"]
