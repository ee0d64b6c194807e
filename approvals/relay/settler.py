"""Settling a call that was made, even if the database is away and the server is restarted before it is back."""

import asyncio
import logging
import os
import tempfile
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec

from approvals.enforcer.requests import Settlement
from approvals.errors import Refusal, Unavailable
from approvals.service.actions.settle import settle_as_seen
from approvals.service.inputs import parse
from approvals.service.masking import masked_for_replay
from approvals.service.service import Service

_FIRST_PAUSES_SECONDS = (0, 0.25, 0.5, 1, 2, 4)
_LATER_PAUSE_SECONDS = 5

log = logging.getLogger(__name__)


class Settler:
    """During an outage each settlement waits in a file. Retrying is safe, since a settlement is recorded only once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._folder = service.context.settings.data_dir / "unsettled"
        self._retries: set[asyncio.Task[None]] = set()

    async def settle(self, action_id: str, fields: dict[str, Any]) -> None:
        """The call has been made, so no refusal here keeps its answer from the caller."""
        try:
            if await self._attempt(action_id, fields):
                return
        except asyncio.CancelledError:
            self._save(action_id, fields)
            raise
        log.warning("%s keeps its reservation until the database is back, to be settled then", action_id)
        await asyncio.to_thread(self._save, action_id, fields)
        self._keep_trying(action_id, fields)

    async def resume(self) -> None:
        """Takes up what was left when a server with this data folder stopped."""
        for path in sorted(self._folder.glob("act_*.json")):
            try:
                self._keep_trying(path.stem, msgspec.json.decode(path.read_bytes()))
            except (OSError, ValueError) as error:
                log.warning("the settlement in %s cannot be read: %s", path, error)

    def close(self) -> None:
        for retry in self._retries:
            retry.cancel()

    async def _attempt(self, action_id: str, fields: dict[str, Any]) -> bool:
        """False if it is worth another try."""
        try:
            await settle_as_seen(self._service, action_id, parse(Settlement, fields))
        except Unavailable:
            return False
        except Refusal as refusal:
            log.warning("%s is not settled as %s: %s", action_id, masked_for_replay(fields), refusal)
        return True

    def _keep_trying(self, action_id: str, fields: dict[str, Any]) -> None:
        async def retry() -> None:
            for pause in chain(_FIRST_PAUSES_SECONDS, repeat(_LATER_PAUSE_SECONDS)):
                await asyncio.sleep(pause)
                if await self._attempt(action_id, fields):
                    self._path(action_id).unlink(missing_ok=True)
                    return

        task = asyncio.create_task(retry())
        self._retries.add(task)
        task.add_done_callback(self._retries.discard)

    def _path(self, action_id: str) -> Path:
        return self._folder / f"{action_id}.json"

    def _save(self, action_id: str, fields: dict[str, Any]) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                draft.write(msgspec.json.encode(fields | masked_for_replay({"reference": fields.get("reference")})))
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(self._path(action_id))
        except OSError as error:
            log.error("%s would be left unknown by a restart: cannot write in %s: %s", action_id, self._folder, error)
