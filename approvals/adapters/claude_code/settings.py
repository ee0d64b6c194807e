"""Putting the hook into a Claude Code settings file, and taking it out, with all else left as it is."""

import copy
import json
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from approvals.adapters.claude_code.events import BATCH, BEFORE
from approvals.adapters.claude_code.hook import EVENTS, SPARE_S
from approvals.adapters.claude_code.providers import PROVIDER_SWITCHES
from approvals.client.errors import ApprovalsError
from approvals.client.fields import Json

# As `install` writes it, from any Python, or as one would by hand. A second copy would count each call twice.
_OUR_COMMAND = re.compile(
    r"\s*(?:.* -I -S .*/claude_code/forward\.py'? --[^;&|]* \|\| )?"
    r"(?:(?:'[^']*'|\S+)(?: -P)? -m |\S*/)?approvals hook(?: --[^;&|]*)?(?: \|\| exit 2)?\s*"
)
_KEY_HELPER = "printenv APPROVALS_TOKEN || { echo 'Set APPROVALS_TOKEN to an agent key.' >&2; exit 1; }"
_GATEWAY_PATH = "/gateway/anthropic"
_BASE_URL, _HEADERS, _PROFILE_HEADER = "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "X-Approvals-Profile:"


def install(path: Path, url: str, profile: str, wait: float, *, gateway: bool) -> bool:
    """Returns whether the file changed. A gateway that is set up stays so, and follows `url` and `profile`."""
    before = _read(path)
    if before.get("disableAllHooks"):
        raise ApprovalsError(f"{path} has disableAllHooks, so the hook would never run. Take that out first.")
    settings = copy.deepcopy(before)
    command = _command(["--url", url, "--profile", profile, "--wait", str(wait)])
    after = {"type": "command", "command": command, "timeout": 2 * SPARE_S}
    # By default a hook that crashes or times out lets the tool run. Versions without onFailure block on status 2.
    gate = {"command": f"{command} || exit 2", "timeout": math.ceil(wait) + 2 * SPARE_S, "onFailure": "block"}
    # Each call that ran is settled before its batch ends, so that event need not be waited for.
    special: dict[str, Json] = {**dict.fromkeys(BEFORE, gate), BATCH: {"async": True}}
    for event in EVENTS:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        ours = {"hooks": [after | special.get(event, {})]}
        if ours not in groups or [group for group in groups if group != ours] != _without_ours(groups):
            groups[:] = [*_without_ours(groups), ours]
    if gateway or _uses_gateway(settings):
        _add_gateway(path, settings, url, profile)
    return _save(path, before, settings)


def _command(options: list[str]) -> str:
    """The first part fails, with the event unread, if no standby is free or an upgrade has moved the file."""
    # Without -I or -P, a module in the project that the agent edits could stand in for one of ours.
    whole = shlex.join([sys.executable, "-P", "-m", "approvals", "hook", *options])
    if sys.platform == "win32":
        return whole
    return (
        f"{shlex.join([sys.executable, '-I', '-S', str(Path(__file__).with_name('forward.py')), *options])} || {whole}"
    )


def is_metered(path: Path) -> bool:
    return _uses_gateway(_read(path))


def uninstall(path: Path) -> bool:
    before = _read(path)
    settings = copy.deepcopy(before)
    hooks, environment = settings.get("hooks", {}), settings.get("env", {})
    for event in list(hooks):
        _set_or_drop(hooks, event, _without_ours(hooks[event]))
    if _uses_gateway(settings):
        del settings["apiKeyHelper"], environment[_BASE_URL]
        _set_or_drop(environment, _HEADERS, "\n".join(_other_headers(environment)))
    for name in ("hooks", "env"):
        if before.get(name) and not settings[name]:
            del settings[name]
    return _save(path, before, settings)


def _set_or_drop(table: Json, name: str, value: object) -> None:
    """Drops only what we have emptied."""
    if value:
        table[name] = value
    elif table.get(name):
        del table[name]


def _without_ours(groups: list[Json]) -> list[Json]:
    kept = []
    for group in groups:
        handlers = group.get("hooks", [])
        others = [handler for handler in handlers if not _OUR_COMMAND.fullmatch(str(handler.get("command")))]
        if others or not handlers:
            kept.append(group if others == handlers else group | {"hooks": others})
    return kept


def _uses_gateway(settings: Json) -> bool:
    base_url = str(settings.get("env", {}).get(_BASE_URL))
    return settings.get("apiKeyHelper") == _KEY_HELPER and base_url.endswith(_GATEWAY_PATH)


def _add_gateway(path: Path, settings: Json, url: str, profile: str) -> None:
    environment = settings.setdefault("env", {})
    own = [name for name in (_BASE_URL, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN") if name in environment]
    own += [name for name in environment if name in PROVIDER_SWITCHES]
    own += ["apiKeyHelper"] if "apiKeyHelper" in settings else []
    if own and not _uses_gateway(settings):
        raise ApprovalsError(f"{path} sets {' and '.join(own)}, which the gateway would replace. Take that out first.")
    settings["apiKeyHelper"] = _KEY_HELPER
    environment[_BASE_URL] = url + _GATEWAY_PATH
    environment[_HEADERS] = "\n".join([*_other_headers(environment), f"{_PROFILE_HEADER} {profile}"])


def _other_headers(environment: Json) -> list[str]:
    lines = str(environment.get(_HEADERS, "")).splitlines()
    return [line for line in lines if not line.lower().startswith(_PROFILE_HEADER.lower())]


def _read(path: Path) -> Json:
    with _naming_faults(path):
        content = path.read_bytes() if path.exists() else b""
        settings = json.loads(content) if content.strip() else {}
    if not isinstance(settings, dict):
        raise ApprovalsError(f"{path} must hold a JSON object. It was left as it is.")
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict) or not isinstance(settings.get("env", {}), dict):
        raise ApprovalsError(f"In {path}, hooks and env must be objects. It was left as it is.")
    for event, groups in hooks.items():
        if not (_are_objects(groups) and all(_are_objects(group.get("hooks", [])) for group in groups)):
            raise ApprovalsError(f"In {path}, the hooks of {event!a} must be a list of matchers. It was left as it is.")
    return settings


def _are_objects(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def _save(path: Path, before: Json, settings: Json) -> bool:
    if settings == before:
        return False
    with _naming_faults(path):
        target = path.resolve()  # It may be a link into the user's dotfiles.
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("w", encoding="utf-8") as file:
                print(json.dumps(settings, indent=2, ensure_ascii=False, allow_nan=False), file=file, flush=True)
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    return True


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ApprovalsError(f"Cannot change {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ApprovalsError(f"{path} is not valid JSON, and was left as it is: {error}") from None
