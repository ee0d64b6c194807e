"""`approvals exec`: a job under a run, or one command as an action."""

import os
import secrets
import shlex
import sys
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from approvals import Action, AlreadyDone, ApprovalsError, Client, Pending, Run, Unsettled
from approvals.adapters.exec.edits import edited_words
from approvals.adapters.exec.environment import child_environment
from approvals.adapters.exec.process import ProcessGroup
from approvals.adapters.exec.watch import Watch
from approvals.adapters.links import find_links, paths_in_command, shell_context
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
from approvals.client.comments import with_comment, with_decline
from approvals.client.edits import CannotEdit, following_edits
from approvals.client.fields import Json, stated
from approvals.client.transport import block_on
from approvals.enforcer.codes import STOP_REASONS, stop_message
from approvals.values.text import visible_line

# Exit statuses, as the shells use them.
CANNOT_RUN, NOT_FOUND = 126, 127
_ENDINGS = STOP_REASONS | {"timeout": "It reached its timeout.", "revoked": "The service no longer accepts the token."}
_LIMITS = ("max_time", "max_cost_usd", "max_actions")


@click.command(context_settings={"allow_interspersed_args": False})
@profile_option
@task_option
@purpose_option
@click.option("--max-time", type=Seconds(), help="Lower the profile's time limit.")
@click.option("--max-cost-usd", metavar="USD", help="Lower the profile's budget.")
@click.option("--max-actions", metavar="N", help="Lower the profile's limit on actions.")
@click.option("--if-granted", is_flag=True, help="Run only if a grant waits for the task; otherwise exit 0 quietly.")
@click.option("--task-prefix", help="With --if-granted: take the task that has waited longest, of those that begin so.")
@click.option("--grace", type=Seconds(), default="5s", show_default=True, help="Between SIGTERM and SIGKILL.")
@click.option("--action", metavar="NAME", help="One action: its name, if not the program's.")
@click.option("--destination", help="One action: the host or URL that it reaches.")
@click.option("--effect", help="One action: read, write or message.")
@click.option("--environment", help="One action: its environment, such as production.")
@click.option("--operation", help="One action: skip it if the task has done this operation.")
@click.option("--timeout", type=Seconds(), help="One action: lower the policy's timeout.")
@click.option("--wait", type=Seconds(), help="One action: how long to wait for a person, if not until the deadline.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    words: tuple[str, ...],
    profile: str,
    task_id: str | None,
    purpose: str | None,
    if_granted: bool,
    task_prefix: str | None,
    grace: float,
    **options: Any,
) -> None:
    """Run a job under a budget. It is ended at the deadline, or when it is cancelled.

    With any "One action" option, the command itself is asked about first, as for ssh or kubectl.
    Inside another job, a limit makes this one a child run of it.
    """
    if if_granted and bool(task_id) == bool(task_prefix):
        raise click.UsageError("--if-granted needs either --task-id or --task-prefix.")
    if task_prefix is not None and not if_granted:
        raise click.UsageError("--task-prefix needs --if-granted.")
    if not words[0]:
        raise click.UsageError("The command is empty.")
    limits = stated({name: options.pop(name) for name in _LIMITS})
    action = stated(options)
    exit_on_sigterm()
    try:
        client = command_client()
        if if_granted and not (task_id := _granted_task(client, task_id, task_prefix or "")):
            return
        job = _Job(words, grace, can_ask_again=bool(task_id))
        if limits and not action and client._core._api.settings.token_run_id:
            run = client.attach().child(job.program, limits=limits, purpose=purpose)
        else:
            run = client.run(profile, task_id=task_id, purpose=purpose, process=job.program, limits=limits or None)
        folders = client.request("GET", "/v1/key")["folders"] if action else []
        # A task may have more commands to come, so one action does not finish its run.
        with nullcontext() if action and task_id else run:
            sys.exit(job.as_action(run, folders, **action) if action else job.under(run, client.url))
    except ApprovalsError as error:
        say(str(error))
        sys.exit(REFUSED)


def _granted_task(client: Client, task_id: str | None, prefix: str) -> str | None:
    """The task whose grant has waited longest. Runs are listed newest first."""
    query, found = stated({"status": "granted", "task_id": task_id}), None
    while True:
        page = client.request("GET", "/v1/runs", params=query)
        for run in page["items"]:
            if run["task_id"].startswith(prefix.strip()):
                found = task_id or run["task_id"]
        if not page["next_cursor"]:
            return found
        query["cursor"] = page["next_cursor"]


@dataclass
class _Job:
    words: tuple[str, ...]
    grace: float
    can_ask_again: bool
    started: bool = False

    @property
    def program(self) -> str:
        return visible_line(Path(self.words[0]).name)[:256] or "exec"

    def under(self, run: Run, url: str) -> int:
        if run.stop_reason == "completed" and run.token:
            say("Not run: this task is already completed. New work takes a new --task-id.")
            return 0
        if run.stop_reason:
            raise ApprovalsError(with_decline(f"Not run ({run.id}). {stop_message(run.data['stop_reason'])}", run.data))
        # Without a token of its own the run is attached: we are inside another `exec`, and hold only its token.
        environment = child_environment(url, run.token or os.environ["APPROVALS_TOKEN"].strip())
        return self._run(run, environment | {"APPROVALS_TASK_ID": run.task_id})

    def as_action(
        self, run: Run, folders: list[str], action: str | None = None, timeout: float | None = None, **fields: Any
    ) -> int:
        name, folder = action or self.program, str(Path.cwd())

        async def ask(changes: Json) -> Action:
            self.words = edited_words(changes) if changes else self.words
            if (action or self.program) != name:
                raise CannotEdit("the card was for another program, which has its own rules")
            command = changes.get("command", shlex.join(self.words))
            links = find_links(paths_in_command(command, folder), folders) or None
            about = {"arguments": {"command": command, "cwd": folder}, "shell": shell_context(folder), "links": links}
            allowed = _ask(run, name, about | fields)
            if changes:
                say(f"A person changed the command. Running instead: {command}")
            if allowed.comment:
                say(with_comment("Approved.", allowed.comment))
            return allowed

        try:
            allowed = block_on(following_edits(ask))
        except AlreadyDone:
            work = f'the operation "{fields["operation"]}"' if "operation" in fields else "this"
            say(f"Not run: the task has already done {work}.")
            return 0
        except Pending:
            if self.can_ask_again or not run.token:  # Inside a job, the run is the job's and goes on.
                raise
            raise ApprovalsError(
                "Not run: nobody answered within --wait, so the card is cancelled. With --task-id it would stay open."
            ) from None
        timeout = allowed.timeout if timeout is None else min(timeout, allowed.timeout)
        status = self._run(run, child_environment(), timeout)
        try:
            if not self.started:
                allowed.settle("not_executed")
            allowed.end(ChildProcessError() if status else None)
        except Unsettled as failure:  # The command ran, so its exit status is ours.
            say(str(failure))
        return status

    def _run(self, run: Run, environment: Mapping[str, str], timeout: float | None = None) -> int:
        try:
            with Watch(run, timeout) as watch:
                status = ProcessGroup(self.words, environment, self.grace).run(watch.overdue)
        except OSError as error:
            say(f"Cannot run {self.words[0]}: {error.strerror}.")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        self.started = True
        if status is not None:
            return status
        say(f"Ended {self.program} ({run.id}). {_ENDINGS[watch.reason]}")
        if watch.reason not in ("time_limit", "timeout"):
            return REFUSED
        with suppress(ApprovalsError):
            # Approvers are offered a grant only for a run that wanted to go on. One more request records that.
            if run.refresh().stop_reason == "time_limit":
                run.ask(self.program, wait=0, effect="read")
        return OUT_OF_TIME


def _ask(run: Run, name: str, fields: dict[str, Any]) -> Action:
    """Only --operation makes a repeat safe to skip. A person judges any other repeat."""
    if "operation" in fields:
        return run.ask(name, **fields)
    fields = {**fields, "operation": f"exec-{secrets.token_hex(8)}"}
    try:
        return run.ask(name, **fields)
    except AlreadyDone:
        # What an earlier run of the task did is done under any operation.
        return run.ask(name, repeat=True, **fields)
