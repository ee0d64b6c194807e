"""Print the URL, then serve the default reply until standard input closes."""

import sys

from .server import FakeModels

with FakeModels(record=False) as models:
    print(models.url, flush=True)
    sys.stdin.read()
