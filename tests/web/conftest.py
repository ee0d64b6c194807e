import pytest

from tests.web.visitor import signed_in


@pytest.fixture
def admin(server):
    return signed_in(server)
