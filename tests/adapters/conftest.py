import os

import pytest

pytest.register_assert_rewrite("tests.adapters.contract")

# Some of these are read when a framework is imported.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
