"""Who is calling. A door builds one of these from a credential; whether it still holds is checked in each verb."""

from dataclasses import dataclass

from approvals.enforcer.codes import Door

CONSOLE = "console"


@dataclass(frozen=True, slots=True)
class Agent:
    key_id: str
    # Set for an agent key: which of the key's tokens it came with.
    token_hash: str | None = None
    # Set for a run token, which is good for that run alone, with the counts that it was issued under.
    run_id: str | None = None
    token_serial: int = 0
    key_revivals: int = 0
    secret_rotations: int = 0


@dataclass(frozen=True, slots=True)
class Person:
    user_id: str
    via: Door
    # The API token that they came with, which can be revoked while they stay.
    token_id: str | None = None


@dataclass(frozen=True, slots=True)
class Operator:
    """A command run on the server's own database. It can manage people and keys, and cannot decide."""

    # Under which its changes are recorded.
    name: str = CONSOLE


Caller = Agent | Person
Manager = Person | Operator


def door_of(caller: Caller) -> Door:
    return caller.via if isinstance(caller, Person) else "api"
