import pytest

pytest.register_assert_rewrite("tests.adapters.contract")


@pytest.fixture(autouse=True)
def _no_telemetry(_no_real_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
