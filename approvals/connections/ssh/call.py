"""Running one allowed command, and saying what became of it."""

import asyncio
import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from approvals.connections.ssh.documents import SshOutput, SshResult
from approvals.connections.ssh.output import BoundedOutput, masks_for_key
from approvals.connections.ssh.signing_in import sign_in
from approvals.enforcer.codes import Outcome
from approvals.enforcer.intent import Intent
from approvals.errors import Refusal
from approvals.relay.refusals import BadGateway, NotServed
from approvals.service.connections.opening import OpenConnection

if TYPE_CHECKING:
    import asyncssh


class SshCall:
    def __init__(
        self, connection: OpenConnection, command: str, intent: Intent, turns: asyncio.Semaphore, most_bytes: int
    ) -> None:
        self._connection, self._intent, self._turns = connection, intent, turns
        self._command = command
        self._outputs = BoundedOutput(most_bytes), BoundedOutput(most_bytes)
        self._digests = hashlib.sha256(), hashlib.sha256()
        self._is_sent = False
        self._exit_status: int | None = None
        self._signal: str | None = None

    async def make(self) -> None:
        # An approver's edit may have left anything here, and SSH takes an empty command for a shell.
        if not (isinstance(self._command, str) and self._command.strip()) or "\0" in self._command:
            raise NotServed("invalid_request", "The command was changed to something that is not a command.")
        async with self._turns:
            link = await sign_in(self._connection)
        try:
            await self._run(link)
        finally:
            link.close()

    async def _run(self, link: "asyncssh.SSHClientConnection") -> None:
        import asyncssh

        from approvals.connections.ssh.session import Session

        name, self._is_sent = self._connection.name, True
        broke_off = BadGateway("upstream_broke_off", f"The connection to {name} broke off.")
        try:
            channel, _ = await link.create_session(
                lambda: Session(self._take), self._command, encoding=None, request_pty=False
            )
            try:
                channel.write_eof()
                await channel.wait_closed()
            except asyncio.CancelledError:
                # With no terminal to hang up, closing the connection would leave it running.
                with suppress(OSError):
                    channel.terminate()
                raise
        except asyncssh.ChannelOpenError as error:
            if error.code in (asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, asyncssh.OPEN_CONNECT_FAILED):
                self._is_sent = False
                raise NotServed("upstream_unreachable", f"{name} opened no session for the command.") from error
            raise broke_off from error
        except (asyncssh.Error, OSError) as error:
            raise broke_off from error
        if signal := channel.get_exit_signal():
            self._signal = signal[0][:32]
        elif (status := channel.get_exit_status()) is None:
            raise broke_off
        else:
            self._exit_status = status

    def _take(self, piece: bytes, is_stderr: bool) -> None:
        self._outputs[is_stderr].add(piece)
        self._digests[is_stderr].update(piece)

    @property
    def _has_ended(self) -> bool:
        return self._exit_status is not None or self._signal is not None

    @property
    def outcome(self) -> Outcome:
        if not self._is_sent:
            return "not_executed"
        if self._exit_status == 0:
            return "succeeded"
        # A command that failed may have done a part of its work, which matters where doing that twice is costly.
        is_in_doubt = not self._has_ended or (self._intent.writes and self._intent.is_costly_to_repeat)
        return "unknown" if is_in_doubt else "failed"

    def settlement(self) -> dict[str, Any]:
        if not self._has_ended:
            return {"outcome": self.outcome}
        state = f"signal {self._signal}" if self._signal else f"exit {self._exit_status}"
        digest = hashlib.sha256(b"".join(each.digest() for each in self._digests)).hexdigest()
        return {"outcome": self.outcome, "remote_state": state, "result_digest": digest}

    async def result(self, fault: Refusal | None) -> SshResult:
        stdout, stderr = await asyncio.to_thread(self._shown)
        became = "It may have taken effect, and may still be running." if self._is_sent else "Nothing was run."
        error, message = (fault.code, f"{fault.message} {became}") if fault else (None, None)
        command = str(self._command)
        return SshResult(self.outcome, command, self._exit_status, self._signal, stdout, stderr, error, message)

    def _shown(self) -> list[SshOutput]:
        masks = masks_for_key(self._connection.secret)
        return [output.shown(masks, is_whole=self._has_ended) for output in self._outputs]
