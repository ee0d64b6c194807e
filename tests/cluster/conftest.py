from tests.service.jobs import shared_server, start

__all__ = ["shared_server", "start"]
