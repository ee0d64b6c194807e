"""A run's token under a given secret. Fetching a new one with the key would count as reopening the run."""

import hashlib
import hmac
from functools import cache
from pathlib import Path


def secret_of(environ):
    return Path(environ["APPROVALS_DATA_DIR"], "secret.key").read_text().strip()


@cache
def run_token_under(secret, run_id):
    key = hmac.digest(secret.encode(), b"digests", "sha256")
    proof = hashlib.blake2b(f'["run token","{run_id}",0]'.encode(), key=key, digest_size=16).hexdigest()
    return f"apr_{run_id.removeprefix('run_')}_0_{proof}"
