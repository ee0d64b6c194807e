"""A process's policy file, and the policy in force, which may be another server's."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from approvals.enforcer.policy.loading import MAX_POLICY_BYTES, PolicyError, parse_policy
from approvals.enforcer.policy.model import Policy
from approvals.errors import SetupError


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    text: str
    version: str


def read_policy_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def load_policy(path: Path, text: str | None = None) -> LoadedPolicy:
    text = read_policy_text(path) if text is None else text
    try:
        return LoadedPolicy(parse_policy(text), text, hashlib.sha256(text.encode()).hexdigest()[:12])
    except PolicyError as error:
        raise SetupError(f"{path}: {error}") from None


class PolicyFile:
    def __init__(self, path: Path, loaded: LoadedPolicy | None = None) -> None:
        self.path = path
        # The file as it last was when it was sound.
        self.own = self.in_force = loaded or load_policy(path)
        # Set while the policy in force is one that only a later release can read.
        self.unreadable_version: str | None = None
        # Why the file as it now stands cannot be read.
        self.fault: str | None = None
        self._last_read = self.own.text
        # A server's name among the others, and what it has told them of this file.
        self.server = ""
        self.reported_ms = self.reporting_since_ms = 0
        self.has_unreported_edit = self.has_warned = False

    @property
    def followed_version(self) -> str:
        return self.unreadable_version or self.in_force.version

    @property
    def differs(self) -> bool:
        return self.own.version != self.followed_version

    def edited(self) -> LoadedPolicy | None:
        """A sound new policy, once two looks in a row have found the same text: half of a file can be valid too."""
        try:
            before, self._last_read = self._last_read, read_policy_text(self.path)
            if before != self._last_read:
                return None
            edit = None if before == self.own.text else load_policy(self.path, before)
        except SetupError as error:
            self.fault = str(error)
            return None
        self.fault = None
        return edit
