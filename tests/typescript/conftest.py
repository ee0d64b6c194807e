import pytest

from tests.typescript.node import with_ai


@pytest.fixture(scope="session", params=[6, 7], ids="ai {}".format)
def project(request, compiled_typescript, tmp_path_factory):
    return with_ai(compiled_typescript, tmp_path_factory.mktemp("project"), request.param)
