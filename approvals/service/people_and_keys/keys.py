"""Managing agent keys."""

from collections import Counter
from collections.abc import Iterable

from pydantic import Field
from sqlmodel import col, func, select

from approvals.errors import Conflict, NotFound
from approvals.service.cards.standing_uses import end_standing_of_key
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.inputs import invalid
from approvals.service.live import IS_TOPMOST, LIVE_KEYS, RUN_IS_LIVE
from approvals.service.masking import stored_identifier
from approvals.service.people_and_keys.people import Email
from approvals.service.permissions.access import not_found, require_admin
from approvals.service.permissions.callers import Manager
from approvals.service.permissions.tokens import AGENT_KEY_PREFIX, new_token, token_hash
from approvals.service.runs.cancel import cancel_live_runs
from approvals.store import ids
from approvals.store.tables.keys import AgentKey, FormerKeyToken
from approvals.store.tables.runs import Run
from approvals.values.fields import DurationMs, Input, LowerNames, Name, safe_name
from approvals.values.tags import Tags


class NewKey(Input):
    name: Name
    profiles: LowerNames = Field(default_factory=list)
    tags: Tags = Field(default_factory=dict)
    owner: Email | None = None


class Rotation(Input):
    # For how long the old token goes on working.
    overlap: DurationMs = 0


def parse_tags(texts: Iterable[str]) -> dict[str, str]:
    """From `team=care`, as people type it."""
    pairs = [text.partition("=") for text in texts]
    if not all(equals for _, equals, _ in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise invalid({"tags": "must each be given once, as NAME=VALUE, such as team=care"})
    return {name: value for name, _, value in pairs}


def create_key(tx: Tx, manager: Manager, new: NewKey) -> str:
    """Returns the token, which is not stored and cannot be shown again. A revoked key of that name carries on."""
    by, key = require_admin(tx, manager), _locked_by_name(tx, new.name)
    token, profiles = new_token(AGENT_KEY_PREFIX), list(dict.fromkeys(new.profiles)) or ["default"]
    if key is None:
        key = tx.add(
            AgentKey,
            id=ids.new_id("key", tx.now_ms),
            name=new.name,
            token_hash=token_hash(token),
            profiles=profiles,
            created_ms=tx.now_ms,
        )
    elif key.revoked_ms is None:
        message = f"There is already a key named {safe_name(key.name)}. Rotate it to get a new token."
        raise Conflict("name_taken", message)
    else:
        _replace_token(tx, key, token)
        key.name, key.profiles, key.created_ms = new.name, profiles, tx.now_ms
        key.revoked_ms, key.last_used_ms, key.halted = None, None, False
        key.revivals += 1
    key.tags, key.owner = (
        {name: stored_identifier(tx.context.keyring, tag) for name, tag in new.tags.items()},
        new.owner,
    )
    details = {"profiles": profiles, "tags": key.tags or None, "owner": key.owner, "again": key.revivals > 0 or None}
    record_admin(tx, "key.created", key=key.id, name=key.name, **details, by=by)
    return token


def rotate_key(tx: Tx, manager: Manager, name: str, rotation: Rotation) -> str:
    """Returns the new token. The key's runs and their run tokens go on."""
    by, key = require_admin(tx, manager), _existing(tx, name)
    token = new_token(AGENT_KEY_PREFIX)
    _replace_token(tx, key, token, rotation.overlap)
    record_admin(tx, "key.rotated", key=key.id, overlap_ms=rotation.overlap, by=by)
    return token


def _replace_token(tx: Tx, key: AgentKey, token: str, overlap_ms: int = 0) -> None:
    """No earlier token outlasts the one that is replaced, so with no overlap only the new one is left."""
    ends_ms, cut_off = key.revoked_ms or tx.now_ms + overlap_ms, not overlap_ms
    for former_id in tx.execute(select(FormerKeyToken.id).filter_by(key_id=key.id, cut_off=False)).scalars().all():
        former = tx.require_for_update(FormerKeyToken, former_id)
        former.ends_ms, former.cut_off = min(former.ends_ms, ends_ms), cut_off
    tx.add(FormerKeyToken, id=key.token_hash, key_id=key.id, ends_ms=ends_ms, cut_off=cut_off)
    key.token_hash = token_hash(token)


def overlap_ends_ms(db: Db, manager: Manager, key_id: str) -> int | None:
    """Until when a token from before a rotation works, if one still does."""
    require_admin(db, manager)
    latest = select(func.max(FormerKeyToken.ends_ms)).filter_by(key_id=key_id, cut_off=False)
    return db.execute(latest.where(FormerKeyToken.ends_ms > db.now_ms)).scalar()


def list_keys(db: Db, manager: Manager) -> list[AgentKey]:
    require_admin(db, manager)
    return db.all(LIVE_KEYS.order_by(col(AgentKey.name)))


def get_key(db: Db, manager: Manager, key_id: str) -> AgentKey:
    require_admin(db, manager)
    key = db.get(AgentKey, key_id)
    if key is None or key.revoked_ms is not None:
        raise not_found("key")
    return key


def count_live_runs(db: Db, manager: Manager) -> Counter[str]:
    """By key: the runs that halting it would cancel."""
    require_admin(db, manager)
    counts = db.execute(select(Run.key_id, func.count()).where(RUN_IS_LIVE, IS_TOPMOST).group_by(Run.key_id))
    return Counter({row[0]: row[1] for row in counts})


def revoke_key(tx: Tx, manager: Manager, name: str) -> int:
    """Ends the key's tokens and its run tokens for good. Returns how many runs it cancelled."""
    by, key = require_admin(tx, manager), _existing(tx, name)
    key.revoked_ms = tx.now_ms
    end_standing_of_key(tx, key.id)
    cancelled = cancel_live_runs(tx, by, col(Run.key_id) == key.id)
    record_admin(tx, "key.revoked", key=key.id, by=by)
    return cancelled


def halt_key(tx: Tx, manager: Manager, name: str, *, halted: bool = True) -> int:
    """Cancels the key's runs and refuses new ones until it is resumed. Its agents can still settle what they spent."""
    by, key = require_admin(tx, manager), _existing(tx, name)
    key.halted = halted
    cancelled = cancel_live_runs(tx, by, col(Run.key_id) == key.id) if halted else 0
    record_admin(tx, "key.halted" if halted else "key.resumed", key=key.id, by=by)
    return cancelled


def _locked_by_name(tx: Tx, name: str) -> AgentKey | None:
    """The live key of that name, or else the one revoked last. SQLite folds only ASCII, so case is compared here."""
    keys = tx.execute(select(AgentKey.id, AgentKey.name, AgentKey.revoked_ms)).all()
    namesakes = [key for key in keys if key.name.casefold() == name.casefold()]
    latest = max(namesakes, key=lambda key: (key.revoked_ms is None, key.revoked_ms, key.id), default=None)
    return tx.require_for_update(AgentKey, latest.id) if latest else None


def _existing(tx: Tx, name: str) -> AgentKey:
    key = _locked_by_name(tx, name.strip())
    if key is None or key.revoked_ms is not None:
        raise NotFound("not_found", f"There is no key named {safe_name(name)}.")
    return key
