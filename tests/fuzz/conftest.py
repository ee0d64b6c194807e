import logging

import pytest


@pytest.fixture(autouse=True)
def _nothing_is_logged_as_an_error(caplog):
    """A fault after the reply has begun, or in the background, shows in no status code."""
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert [logging.Formatter().format(record) for record in errors[:3]] == []
