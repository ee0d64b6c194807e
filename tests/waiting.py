"""Waiting for something that another thread or process brings about."""

import time


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "it never came true"
        time.sleep(0.02)
    return value
