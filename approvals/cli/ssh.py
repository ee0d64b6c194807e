"""`approvals ssh`: one command through an SSH connection, whose key the server holds."""

import os
import secrets
import select
import shlex
import signal
import stat
import sys
from base64 import b64decode
from contextlib import nullcontext, suppress

import click

from approvals import AlreadyDone, ApprovalsError, Client, Pending, Run
from approvals.cli.agent_options import (
    OUT_OF_TIME,
    REFUSED,
    Seconds,
    command_client,
    exit_on_sigterm,
    profile_option,
    purpose_option,
    say,
    task_option,
)
from approvals.client.asking import run_command
from approvals.client.comments import with_comment
from approvals.client.fields import Json, stated
from approvals.client.transport import block_on


@click.command()
@profile_option
@task_option
@purpose_option
@click.option("--operation", help="Skip it if the task has done this operation.")
@click.option("--justification", help="Why it is needed, for whoever is asked.")
@click.option("--wait", type=Seconds(), help="How long to wait for a person, if not until the deadline.")
@click.option("-n", "ignores_input", is_flag=True, help="Go ahead although there is something on standard input.")
@click.argument("name")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    name: str,
    words: tuple[str, ...],
    profile: str,
    task_id: str | None,
    purpose: str | None,
    operation: str | None,
    justification: str | None,
    wait: float | None,
    ignores_input: bool,
) -> None:
    """Run one command through an SSH connection. Its output and exit status are passed on.

    A single word is a line for the remote shell, with any pipes. Several are quoted, so that each stays one argument.
    """
    if not ignores_input and _has_input():
        raise click.UsageError("Standard input is not passed on. Put it in the command, or give -n to ignore it.")
    line = words[0] if len(words) == 1 else shlex.join(words)
    # Only --operation makes a repeat safe to skip. Under a fresh one, a person judges any that is costly.
    body = {"connection": name, "command": line, "operation": operation or f"ssh-{secrets.token_hex(8)}"}
    exit_on_sigterm()
    try:
        client = command_client()
        run = _live_run(client, task_id, profile) or client.run(
            profile, task_id=task_id, purpose=purpose, process="ssh"
        )
        # A task may have more commands to come, so one does not finish its run.
        with nullcontext() if task_id else run:
            body |= stated({"justification": justification})
            status = _pass_on(block_on(run_command(run._core._api, run._core._state, body, wait)))
    except AlreadyDone:
        say("Not run: the task has already done this operation." if operation else "It ran, but its output was lost.")
        status = 0 if operation else REFUSED
    except ApprovalsError as error:
        is_cancelled = isinstance(error, Pending) and run.token and not task_id
        say(
            "Not run: nobody answered within --wait. With --task-id the card stays open."
            if is_cancelled
            else str(error)
        )
        status = REFUSED
    sys.exit(status)


def _live_run(client: Client, task_id: str | None, profile: str) -> Run | None:
    """To open the task again would say that its agent has restarted, and each earlier command would be a repeat."""
    if not task_id or client._core._api.settings.token_run_id:
        return None
    query = {"task_id": task_id, "profile": profile, "status": "running"}
    runs = client.request("GET", "/v1/runs", params=query)["items"]
    return client.attach(runs[0]["id"]) if runs else None


def _has_input() -> bool:
    """`cat > settings` would otherwise empty the file that it was meant to fill."""
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode):
            return os.fstat(0).st_size > os.lseek(0, 0, os.SEEK_CUR)
        return stat.S_ISFIFO(mode) and bool(select.select([0], [], [], 0)[0] and os.read(0, 1))
    return False


def _pass_on(answer: Json) -> int:
    result = answer["result"]
    if answer.get("arguments"):
        say(with_comment(f"A person changed the command to `{result['command']}`.", answer.get("comment")))
    elif answer.get("comment"):
        say(with_comment("Approved as it was asked.", answer["comment"]))
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        output = result[name]
        stream.buffer.write(b64decode(output["base64"]) if "base64" in output else output["text"].encode())
        stream.flush()
        if output.get("left_out"):
            say(f"{output['left_out']:,} bytes of {name} were left out of the middle.")
    if result["error"]:
        say(result["message"])
        return OUT_OF_TIME if result["error"] == "timeout" else REFUSED
    if result["signal"]:
        say(f"The command was ended by the signal {result['signal']}.")
        return 128 + getattr(signal, f"SIG{result['signal']}", 127)
    return int(result["exit_status"])
