"""The write path: one thread commits whatever has queued as one transaction, and answers only after the commit."""

import asyncio
import logging
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from approvals.errors import CallerGone, Refusal, ShuttingDown, Unavailable
from approvals.store.database import PATIENCE_SECONDS, Database, unavailable
from approvals.store.transaction import Contended, Transaction
from approvals.store.wakeups import Wakeups

C = TypeVar("C")

# Rows that a job will lock. Naming them lets a batch fetch each table once, and in one order on every server.
Locks = Sequence[tuple[type[Any], str]]
# Begins a transaction with a deadline, the rows that its jobs named, and whether an earlier attempt met another server.
Begin = Callable[[float, dict[type[Any], list[str]], bool], AbstractContextManager[Transaction[C]]]

# Of each kind of job, so that neither can keep the other waiting for long.
MAX_BATCH = 64
_SMALLEST_SHARE = 4
# More routine jobs than this would keep a pressing one waiting for too long.
_BACKLOG = 12
_ATTEMPTS_ON_CONFLICT = 8
# A caller waits for the rest of one failing batch and, if that was short, for one more: well under ten seconds.
_BATCH_SECONDS = 5
_QUEUED_SECONDS = 1
_STUCK_SECONDS = 2 * PATIENCE_SECONDS

log = logging.getLogger(__name__)


class RefusedAfterWriting(Exception):
    """A fault in a verb: its caller would be told that nothing was done. The writes are rolled back."""


class _Abandoned(Exception):
    """A job's caller left while it was being written, so the batch starts again without it."""


@dataclass(slots=True)
class Job(Generic[C]):
    """`work` is run again if its batch is rolled back, so it must touch nothing outside its transaction."""

    work: Callable[[Transaction[C]], Any]
    locks: Locks
    answer: Future[Any] | asyncio.Future[Any]
    # Agents' new requests queue apart, so that a flood of them cannot hold up a person's answer.
    routine: bool = False
    is_gone: Callable[[], bool] | None = None
    queued_at: float = field(default_factory=time.monotonic)
    result: Any = None
    error: BaseException | None = None

    def deliver(self) -> None:
        if self.answer.cancelled():
            return
        if self.error is None:
            self.answer.set_result(self.result)
        else:
            self.answer.set_exception(self.error)


class Writer(Generic[C]):
    def __init__(self, database: Database, begin: Begin[C], wakeups: Wakeups) -> None:
        self._database = database
        self._begin = begin
        self._wakeups = wakeups
        self._jobs: queue.SimpleQueue[Job[C] | None] = queue.SimpleQueue()
        self._batch_began: float | None = None
        self._deadline = self._stalled_until = 0.0
        # How many batches the database has failed.
        self.outages = 0
        self._unanswered: list[Job[C]] = []
        self._routine: deque[Job[C]] = deque()
        # A pressing job has arrived since the batch was taken.
        self._is_pressed = False
        self._closed = False
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="approvals-writer", daemon=True)
        self._thread.start()

    @property
    def is_stalled(self) -> bool:
        """Whether a write has just kept its caller waiting in vain. One that is not essential is better left out."""
        return time.monotonic() < self._stalled_until

    def submit(self, job: Job[C]) -> None:
        # A database that hangs must not gather a queue of callers who will have given up by their turn.
        if (began := self._batch_began) and time.monotonic() - began > _STUCK_SECONDS:
            raise unavailable()
        with self._closing:
            if self._closed:
                raise ShuttingDown
            self._jobs.put(job)
        if not job.routine:
            self._is_pressed = True

    def close(self) -> None:
        """Finishes what has queued."""
        with self._closing:
            self._closed = True
            self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        pressing: deque[Job[C]] = deque()
        routine = self._routine
        closed = went_ahead = False
        failed_at = 0.0
        while pressing or routine or not closed:
            while not (pressing or routine or closed) or not self._jobs.empty():
                if (job := self._jobs.get()) is None:
                    closed = True
                else:
                    (routine if job.routine else pressing).append(job)
            if failed_at:
                _refuse_older(pressing, failed_at - _QUEUED_SECONDS)
                _refuse_older(routine, failed_at - _QUEUED_SECONDS)
                failed_at = 0
            self._is_pressed = False
            # Past a backlog, pressing jobs have every other batch to themselves.
            went_ahead = bool(pressing) and len(routine) > _BACKLOG and not went_ahead
            if batch := _take(pressing, MAX_BATCH) + _take(routine, 0 if went_ahead else self._share_of(len(routine))):
                self._batch_began = began = time.monotonic()
                self._deadline = began + _BATCH_SECONDS
                if not self._commit_or_fail(batch, _ATTEMPTS_ON_CONFLICT):
                    self.outages += 1
                    failed_at = time.monotonic()
                    self._stalled_until = max(self._stalled_until, failed_at + (failed_at - began))
                self._batch_began = None
                self.answer()
                self._unanswered = batch
                # Sending answers keeps the event loop busy. If more jobs are queued, the answers wait until the next
                # batch has left the interpreter free: as SQLite syncs it, or as PostgreSQL reads its rows.
                if failed_at or went_ahead or (not routine and self._jobs.empty()):
                    self.answer()
        self.answer()

    def _share_of(self, queued: int) -> int:
        """On SQLite, half of the requests in flight, so that the event loop serves the rest while these are synced."""
        if not self._database.is_sqlite:
            return MAX_BATCH
        return min(MAX_BATCH, max(_SMALLEST_SHARE, (queued + len(self._unanswered) + 1) // 2))

    def answer(self) -> None:
        """Answers the batch before this one, if that has yet to be done. Only the writer's own thread may call it."""
        _deliver(self._unanswered)
        self._unanswered = []

    def _commit_or_fail(self, batch: list[Job[C]], attempts: int) -> bool:
        """False if the database was unavailable."""
        try:
            self._commit(batch)
        except Unavailable as outage:
            _fail(batch, outage)
            return False
        except Exception as error:
            if len(batch) > 1:
                # One job's fault must not fail the others.
                for done, job in enumerate(batch, 1):
                    if not self._commit_or_fail([job], attempts):
                        _fail(batch[done:], unavailable())
                        return False
            elif attempts > 1 and self._database.is_conflict(error):
                return self._commit_or_fail(batch, attempts - 1)
            else:
                _fail(batch, error)
        return True

    def _commit(self, batch: list[Job[C]]) -> None:
        locks: dict[type[Any], list[str]] = defaultdict(list)
        for job in batch:
            for table, row_id in job.locks:
                locks[table].append(row_id)
        is_retry = False
        while True:
            try:
                return self._commit_holding(locks, batch, is_retry=is_retry)
            except Contended as contended:
                is_retry = True
                for table, row_id in contended.rows:
                    locks[table].append(row_id)
            except _Abandoned:
                continue

    def _commit_holding(self, locks: dict[type[Any], list[str]], batch: list[Job[C]], *, is_retry: bool) -> None:
        with self._begin(self._deadline, locks, is_retry) as transaction:
            watched = []
            for done, job in enumerate(batch):
                if self._is_pressed and job.routine and _SMALLEST_SHARE <= done < len(batch) - _BACKLOG:
                    # The rest go back to the head of their queue.
                    self._routine.extendleft(reversed(batch[done:]))
                    del batch[done:]
                    break
                if job.is_gone:
                    if job.is_gone():
                        job.error = CallerGone()
                        continue
                    watched.append(job.is_gone)
                transaction.begin_job()
                try:
                    job.result, job.error = job.work(transaction), None
                except Refusal as refusal:
                    if transaction.job_has_written():
                        raise RefusedAfterWriting(f"a verb wrote, and then refused with {refusal.code}") from refusal
                    job.error = refusal
            transaction.finish()
            self.answer()
            if any(is_gone() for is_gone in watched):
                raise _Abandoned
        self._wakeups.publish(transaction.topics)


def _fail(jobs: list[Job[C]], error: Exception) -> None:
    for job in jobs:
        job.error = error


def _refuse_older(jobs: deque[Job[C]], moment: float) -> None:
    """They have waited through an outage, and would otherwise each wait for their own batch to fail as well."""
    old = []
    while jobs and jobs[0].queued_at < moment:
        old.append(jobs.popleft())
    _fail(old, unavailable())
    _deliver(old)


def _take(jobs: deque[Job[C]], most: int) -> list[Job[C]]:
    return [jobs.popleft() for _ in range(min(most, len(jobs)))]


def _deliver(batch: list[Job[C]]) -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[Job[C]]] = defaultdict(list)
    for job in batch:
        if isinstance(job.answer, Future):
            job.deliver()
        else:
            by_loop[job.answer.get_loop()].append(job)
    for loop, jobs in by_loop.items():
        try:
            loop.call_soon_threadsafe(_deliver_on_loop, jobs)
        except RuntimeError:
            log.debug("%d answers had nobody left to hear them", len(jobs))


def _deliver_on_loop(jobs: list[Job[C]]) -> None:
    for job in jobs:
        job.deliver()
