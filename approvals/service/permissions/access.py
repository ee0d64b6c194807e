"""Who a caller is, and which runs an agent may reach."""

from approvals.errors import Forbidden, NotFound
from approvals.service.context import Db
from approvals.service.permissions.callers import Agent, Caller, Manager, Operator, Person
from approvals.service.permissions.tokens import bad_token, ended_token, has_ended
from approvals.store.tables.cards import Card
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User, UserToken
from approvals.store.tables.runs import Run


def live_key(db: Db, agent: Agent) -> AgentKey:
    if has_ended(db, agent):
        raise ended_token(db, is_run_token=bool(agent.run_id))
    return db.require(AgentKey, agent.key_id)


def live_user(db: Db, person: Person) -> User:
    user = db.get(User, person.user_id)
    token_is_revoked = person.token_id is not None and db.get(UserToken, person.token_id) is None
    if user is None or user.removed_ms is not None or token_is_revoked:
        raise bad_token()
    return user


def as_agent(caller: Caller) -> Agent:
    if not isinstance(caller, Agent):
        raise Forbidden("agent_only", "Only an agent key or a run token can do this.")
    return caller


def as_user(db: Db, caller: Caller) -> User:
    if not isinstance(caller, Person):
        live_key(db, caller)
        raise Forbidden("person_only", "Only a person can do this, never an agent's token.")
    return live_user(db, caller)


def require_admin(db: Db, caller: Manager | Agent) -> str:
    """Returns the name under which the change is recorded."""
    if isinstance(caller, Operator):
        return caller.name
    user = as_user(db, caller)
    if user.role != "admin":
        raise Forbidden("admin_only", "Only an admin can do this.")
    return user.email


def callers_run(db: Db, caller: Caller, run_id: str, noun: str = "run") -> Run:
    """Another key's run looks like no run at all. For a person, check their right to act, or use `visible_run`."""
    run = db.get_for_update(Run, run_id)
    if isinstance(caller, Person):
        live_user(db, caller)
    else:
        live_key(db, caller)
        if run and (run.key_id != caller.key_id or caller.run_id not in (None, run.id, *(run.above or ()))):
            run = None
    if run is None:
        raise not_found(noun)
    return run


def existing_card(db: Db, card_id: str) -> Card:
    card = db.get(Card, card_id)
    if card is None:
        raise not_found("card")
    return card


def not_found(noun: str) -> NotFound:
    # Links in Slack and email outlive what retention deletes.
    hint = " If it was old, it may have been deleted with its task." if noun in ("card", "run") else ""
    return NotFound("not_found", f"There is no {noun} with that id.{hint}")
