"""A command as an agent asks for it, and what became of it."""

from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator, StringConstraints

from approvals.enforcer.codes import Outcome
from approvals.service.views.actions import Decision
from approvals.values.fields import Input, LowerName, Name, Prose

# At four bytes a character, it fits the 128 KiB that Linux allows one argument.
MAX_COMMAND_LENGTH = 32_000


def _not_blank(command: str) -> str:
    if not command.strip():
        raise ValueError("must not be blank, since a connection gives no shell")
    return command


class SshCommand(Input):
    connection: LowerName
    command: Annotated[str, StringConstraints(max_length=MAX_COMMAND_LENGTH), AfterValidator(_not_blank)]
    operation: Name | None = None
    repeat: bool = False
    justification: Prose | None = None


class SshOutput(Struct, omit_defaults=True):
    """`base64` has the exact bytes, if they are not UTF-8. `left_out` is how many are missing from the middle."""

    text: str
    base64: str | None = None
    left_out: int = 0


class SshResult(Struct):
    """It has an `exit_status` or a `signal` if the command ended, and otherwise an `error` code with a `message`."""

    outcome: Outcome
    # As it was sent, with any change of an approver's.
    command: str
    exit_status: int | None
    signal: str | None
    stdout: SshOutput
    stderr: SshOutput
    error: str | None
    message: str | None


class SshDecision(Decision):
    """An `allow` comes with the `result`, and with `arguments` if an approver changed the command."""

    result: SshResult | None = None
