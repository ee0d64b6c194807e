"""What a child process is told of the service."""

import os
import re

_SECRET_SETTING = re.compile("APPROVALS_.*(TOKEN|SECRET|KEY|PASSWORD)")
# Anything shorter is no real secret, and may well be part of an innocent value.
_SHORTEST_SECRET = 16


def child_environment(url: str = "", run_token: str | None = None) -> dict[str, str]:
    """This process's variables without the service's settings, nor any copy of a secret one under another name.

    With `run_token`, that stands wherever the key stood, so a model SDK's calls through the gateway count in the run.
    """
    key = os.environ.get("APPROVALS_TOKEN", "").strip()
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_SETTING.match(name.upper())}
    secrets = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET and secret != run_token}
    inherited = {
        name: value.replace(key, run_token) if run_token else value
        for name, value in os.environ.items()
        if not name.upper().startswith("APPROVALS_")
    }
    kept = {name: value for name, value in inherited.items() if not any(secret in value for secret in secrets)}
    return kept | ({"APPROVALS_URL": url, "APPROVALS_TOKEN": run_token} if run_token else {})
