"""What every verb can reach besides the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from approvals.enforcer.policy.model import Policy
from approvals.errors import Unavailable
from approvals.keyring import Keyring
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings
from approvals.store.transaction import Reader, Transaction


@dataclass
class Context:
    environ: Mapping[str, str]
    settings: Settings
    keyring: Keyring
    policy_file: PolicyFile
    # The notification channels that are set up, each with the events that it wants.
    channels: dict[str, frozenset[str]] = field(default_factory=dict)
    # A replay runs the verbs on a scratch store, which needs no audit log.
    is_replay: bool = False

    @property
    def policy(self) -> Policy:
        if self.policy_file.unreadable_version:
            raise Unavailable("policy_unreadable", "This server's release cannot read the policy in force. Upgrade it.")
        return self.policy_file.in_force.policy


Db = Reader[Context]
Tx = Transaction[Context]
