"""Opening a task: a new run, the run that it already has, or the one that a person has granted it."""

from functools import partial

from approvals.enforcer.history import RunScope
from approvals.enforcer.policy.budgets import DAILY_PREFIX, account_key
from approvals.enforcer.policy.model import Profile
from approvals.errors import Conflict, Forbidden, TooMany
from approvals.service.budgets.accounts import account_for_adding, known_run
from approvals.service.budgets.notices import tell_limit_reached
from approvals.service.context import Db, Tx
from approvals.service.events import record
from approvals.service.fairness.shares import BULKY_BYTES
from approvals.service.idempotency import IdempotencyKey, earlier_record, keep_record
from approvals.service.inputs import Opening, invalid
from approvals.service.known_runs import KnownRun
from approvals.service.late_requests import take_late_request_slot
from approvals.service.masking import masked_opening
from approvals.service.notifications.announce import announce
from approvals.service.permissions.access import as_agent, live_key
from approvals.service.permissions.callers import Agent, Caller
from approvals.service.permissions.tokens import run_token
from approvals.service.runs.deadline import current_run, enforce_deadline
from approvals.service.runs.limits import lowered_limits
from approvals.service.runs.open_child import open_child
from approvals.service.runs.task_ids import made_task_id, refuse_if_purged, task_purged, task_row_id
from approvals.service.service import Service
from approvals.service.views.runs import OpenedRun, limits_view, run_view_as
from approvals.service.waiting import IsGone, WaitOptions, wait_for
from approvals.store import ids
from approvals.store.tables.accounts import Account
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import IdempotencyRecord, Run, Task
from approvals.values.fields import safe_name

# Above this, masking a task's recipients would hold up other requests.
_LARGE_CHARACTERS = 4096


async def open_run(
    service: Service,
    caller: Caller,
    opening: Opening,
    repeat_key: IdempotencyKey | None,
    waiting: WaitOptions,
    *,
    joining: bool = False,
    trace_id: str | None = None,
) -> OpenedRun:
    """Waits, if it may, for a stopped task to be granted a fresh run, or declined one.

    Opening a live run again says that its agent has restarted, unless the caller is only `joining` it.
    """
    agent = as_agent(caller)
    if agent.run_id and not opening.within:
        raise Forbidden(
            "key_only", "A run token is good for its own run only. Opening a run needs an agent key, or `within`."
        )
    given_id, keyring = opening.task_id, service.context.keyring
    share = service.shares.of(agent)
    if (size := sum(map(len, opening.recipients or ()))) > BULKY_BYTES:
        opening = await share.in_helper(masked_opening, keyring, opening)
    else:
        run_masking = share.on_thread if size > _LARGE_CHARACTERS else share.run
        opening = await run_masking(partial(masked_opening, keyring, opening))
    task_row = opening.task_id and task_row_id(service.context, agent.key_id, opening.task_id)

    async def attempt(_last: bool, is_gone: IsGone) -> tuple[OpenedRun, float | None]:
        rows = (
            (Task, task_row),
            (IdempotencyRecord, repeat_key and repeat_key.record_id),
            (Run, opening.within),
            (AgentKey, agent.key_id),
        )
        locks = [(table, row_id) for table, row_id in rows if row_id]
        async with share.writes:
            run, known = await service.store.write_async(
                lambda tx: _open(tx, agent, opening, given_id, repeat_key, trace_id, joining=joining),
                locks,
                routine=True,
                is_gone=is_gone,
            )
        service.known_runs[run.id] = known
        return run, waiting.seconds if task_row and run.status == "stopped" and not run.declined_by else None

    return await wait_for(service, task_row or "", waiting, attempt)


def _open(
    tx: Tx,
    agent: Agent,
    opening: Opening,
    given_id: str | None,
    repeat_key: IdempotencyKey | None,
    trace_id: str | None,
    *,
    joining: bool,
) -> tuple[OpenedRun, KnownRun]:
    """`opening` is masked. A task whose id holds a secret is found by the id as given, and by its masked form."""
    key = live_key(tx, agent)
    if key.halted:
        raise Forbidden("key_halted", "An admin has halted this key, so it can open no run.")
    known = earlier_record(tx, repeat_key)
    if opening.within:
        child = current_run(tx, agent, known.target_id) if known else open_child(tx, agent, opening.within, opening)
        keep_record(tx, repeat_key, child.id)
        return _opened(tx, child, trace_id)
    task_ids = dict.fromkeys(filter(None, (given_id, opening.task_id or (known.target_id if known else None))))
    task = next(filter(None, (tx.get(Task, task_row_id(tx.context, key.id, each)) for each in task_ids)), None)
    if task:
        run = _latest_run(tx, task)
        _reopen(tx, run, opening, joining=joining or known is not None)
    else:
        for each in task_ids:
            refuse_if_purged(tx, each)
        run = create_run(tx, key, opening, ids.first_run_id(tx.now_ms))
        if given_id and given_id != run.task_id:
            tx.add(Task, id=task_row_id(tx.context, key.id, given_id), latest_run_id=run.id)
    if repeat_key and not known and take_late_request_slot(run):
        keep_record(tx, repeat_key, run.task_id)
    # Touching the key's row also keeps this run from slipping past another server's halt or revocation.
    tx.require_for_adding(AgentKey, key.id).last_used_ms = tx.now_ms
    return _opened(tx, run, trace_id)


def _opened(tx: Tx, run: Run, trace_id: str | None) -> tuple[OpenedRun, KnownRun]:
    if run.status == "running":
        run.trace_id = run.trace_id or trace_id
    opened = run_view_as(OpenedRun, tx, run)
    opened.token = run_token(tx, run)
    return opened, known_run(tx, run)


def _latest_run(tx: Tx, task: Task) -> Run:
    if (run := tx.get_for_update(Run, task.latest_run_id)) is None:
        raise task_purged()
    # Another server may have granted it while this one waited for the lock.
    while run.successor_id:
        run = tx.require_for_update(Run, run.successor_id)
    return enforce_deadline(tx, run)


def _reopen(tx: Tx, run: Run, opening: Opening, *, joining: bool) -> None:
    if opening.profile not in (None, run.profile):
        raise Conflict("profile_mismatch", f"This task belongs to the profile {run.profile}. New work takes a new id.")
    if run.status == "stopped" or (joining and run.status == "running"):
        return
    run.process = opening.process or run.process
    restart_run(tx, run, _input_digest(tx, opening))


def restart_run(tx: Tx, run: Run, digest: str | None) -> None:
    """An agent has opened the task again, with the input that `digest` stands for. That starts a granted run."""
    scope = run.scope
    scope.reopen(run.ledger)
    if digest and scope.input_digest not in (None, digest):
        scope.changed_input_digest = digest
    scope.input_digest = scope.input_digest or digest
    if run.status == "granted":
        run.status, run.started_ms, run.deadline_ms = "running", tx.now_ms, tx.now_ms + run.limits.max_time
        record(tx, run, "run.started", input_digest=digest)
        announce(tx, run, "run.started")
    else:
        record(tx, run, "run.reopened", input_digest=digest)


def create_run(tx: Tx, key: AgentKey, opening: Opening, run_id: str) -> Run:
    name = opening.profile or "default"
    profile = permitted_profile(tx, key, name)
    limits = lowered_limits(profile.limits, opening.limits.stated if opening.limits else {}, "the profile's")
    if opening.recipients and not profile.task_recipients:
        raise invalid({"recipients": f"can be named only if the profile {name} says task_recipients = true"})
    daily = account_key(
        DAILY_PREFIX + name, tx.context.policy.all_budgets[DAILY_PREFIX + name], {"key": key.name}, tx.now_ms
    )
    today = account_for_adding(tx, daily)
    if today.runs >= profile.daily_runs:
        tell_limit_reached(tx, key.id, name, "daily_runs")
        raise TooMany("daily_limit", f"This key has opened its {profile.daily_runs:,} runs of {name} for today (UTC).")
    today.runs += 1
    tx.rely_on_room(Account, today.id, "runs", profile.daily_runs - today.runs)
    run = tx.add(
        Run,
        id=run_id,
        key_id=key.id,
        task_id=opening.task_id or made_task_id(run_id),
        profile=name,
        status="running",
        created_ms=tx.now_ms,
        started_ms=tx.now_ms,
        deadline_ms=tx.now_ms + limits.max_time,
        limits=limits,
        scope=RunScope(task_recipients=opening.recipients or [], input_digest=_input_digest(tx, opening)),
        shadow=profile.shadow,
        purpose=opening.purpose,
        process=opening.process,
        tags=(opening.tags or {}) | key.tags,
        owner=key.owner,
    )
    tx.add(Task, id=task_row_id(tx.context, key.id, run.task_id), latest_run_id=run.id)
    details = {"limits": limits_view(limits), "shadow": run.shadow, "input_digest": run.scope.input_digest}
    record(tx, run, "run.opened", key=key.id, profile=name, **details)
    announce(tx, run, "run.opened")
    return enforce_deadline(tx, run)


def permitted_profile(db: Db, key: AgentKey, name: str) -> Profile:
    profile = db.context.policy.profiles.get(name)
    if profile is None:
        raise invalid({"profile": f"{safe_name(name)} is not in the policy"})
    if name not in key.profiles:
        raise Forbidden("profile_not_permitted", f"This key may open only: {', '.join(key.profiles)}.")
    return profile


def _input_digest(tx: Tx, opening: Opening) -> str | None:
    return opening.input_digest and tx.context.keyring.digest("input", opening.input_digest)
