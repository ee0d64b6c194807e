"""Making tokens, and telling whose a token is. None is stored: only hashes, and for run tokens not even that."""

import hashlib
import hmac
import secrets

from sqlmodel import select

from approvals.errors import Unauthenticated
from approvals.service.context import Db, Tx
from approvals.service.permissions.callers import Agent, Caller, Person
from approvals.store import ids
from approvals.store.tables.keys import AgentKey, FormerKeyToken
from approvals.store.tables.people import User, UserToken
from approvals.store.tables.runs import Action, Run

AGENT_KEY_PREFIX = "apk_"
RUN_TOKEN_PREFIX = "apr_"
USER_TOKEN_PREFIX = "apu_"
LINK_TOKEN_PREFIX = "apl_"

API_PURPOSE = "api"


def new_token(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(32)


def token_hash(token: str) -> str:
    """A token has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def run_token(db: Db, run: Run) -> str:
    return _run_token(db, run, db.require(AgentKey, run.key_id).revivals)


def _run_token(db: Db, run: Run, key_revivals: int) -> str:
    purpose = f"run token {key_revivals}" if key_revivals else "run token"
    proof = db.context.keyring.proof(purpose, run.id, run.token_serial)
    return f"{RUN_TOKEN_PREFIX}{ids.stem(run.id)}_{run.token_serial}_{proof}"


def bad_token() -> Unauthenticated:
    return Unauthenticated("invalid_token", "The token is unknown, expired or revoked.")


def ended_token(db: Db, *, is_run_token: bool) -> Unauthenticated:
    """A rotation ends every run token at once, and nothing else would tell their holders what to do."""
    if not (is_run_token and db.context.keyring.retired):
        return bad_token()
    return Unauthenticated(
        "invalid_token",
        "The run token is unknown, revoked, or from before the server's secret was rotated. "
        "For a new one, open its task again with the agent key.",
    )


def issue_user_token(tx: Tx, prefix: str, purpose: str, user_id: str | None, lifetime_ms: int | None = None) -> str:
    store_user_token(tx, token := new_token(prefix), purpose, user_id, lifetime_ms)
    return token


def store_user_token(tx: Tx, token: str, purpose: str, user_id: str | None, lifetime_ms: int | None) -> None:
    expires_ms = None if lifetime_ms is None else tx.now_ms + lifetime_ms
    tx.add(
        UserToken, id=token_hash(token), purpose=purpose, user_id=user_id, created_ms=tx.now_ms, expires_ms=expires_ms
    )


def live_user_token(db: Db, token: str, purpose: str) -> UserToken | None:
    stored = db.get_for_update(UserToken, token_hash(token))
    live = stored and stored.purpose == purpose and (stored.expires_ms is None or db.now_ms < stored.expires_ms)
    return stored if live else None


def has_ended(db: Db, agent: Agent) -> bool:
    """Whether the agent's token has been revoked, or rotated away and is past its overlap."""
    key = db.require(AgentKey, agent.key_id)
    if key.revoked_ms is not None:
        return True
    if agent.run_id:
        return agent.key_revivals != key.revivals or _is_withdrawn(db, agent)
    former = _former(db, agent, key)
    return former is not None and (former.cut_off or former.ends_ms <= db.now_ms)


def was_allowed(db: Db, agent: Agent, action: Action) -> bool:
    """Whether an action of the key was allowed while the token, which has since ended, still held."""
    if action.allowed_ms is None:
        return False
    if agent.run_id:
        # Revoking the key stopped the run, so none of its actions came later.
        return agent.run_id == ids.run_id_of(action.id) and not _is_withdrawn(db, agent)
    former = _former(db, agent, db.require(AgentKey, agent.key_id))
    return former is None or action.allowed_ms <= former.ends_ms


def _is_withdrawn(db: Db, agent: Agent) -> bool:
    """Whether a person has revoked this one run token, its secret has been replaced, or its run has been deleted."""
    run = db.get(Run, agent.run_id or "")
    is_rotated = agent.secret_rotations != len(db.context.keyring.retired)
    return is_rotated or run is None or run.token_serial != agent.token_serial


def _former(db: Db, agent: Agent, key: AgentKey) -> FormerKeyToken | None:
    """None for the key's latest token."""
    return None if agent.token_hash == key.token_hash else db.require(FormerKeyToken, agent.token_hash or "")


def authenticate(db: Db, token: str) -> Caller:
    """The caller behind a bearer token that still holds."""
    if token.startswith(USER_TOKEN_PREFIX):
        stored = live_user_token(db, token, API_PURPOSE)
        user = db.get(User, stored.user_id or "") if stored else None
        if stored and user and user.removed_ms is None:
            return Person(user.id, "api", stored.id)
    elif not has_ended(db, agent := identify_agent(db, token)):
        return agent
    raise ended_token(db, is_run_token=token.startswith(RUN_TOKEN_PREFIX))


def identify_agent(db: Db, token: str) -> Agent:
    """The agent behind a key's token or a run token, even one that has ended."""
    hashed = token_hash(token)
    if token.startswith(AGENT_KEY_PREFIX):
        if key := db.first(select(AgentKey).where(AgentKey.token_hash == hashed)):
            return Agent(key.id, hashed)
        if former := db.get(FormerKeyToken, hashed):
            return Agent(former.key_id, hashed)
    elif token.startswith(RUN_TOKEN_PREFIX) and (run := db.get(Run, ids.run_id_of(token))):
        rotations = len(db.context.keyring.retired)
        for revivals in range(db.require(AgentKey, run.key_id).revivals, -1, -1):
            if hmac.compare_digest(hashed, token_hash(_run_token(db, run, revivals))):
                return Agent(run.key_id, None, run.id, run.token_serial, revivals, rotations)
    raise ended_token(db, is_run_token=token.startswith(RUN_TOKEN_PREFIX))
