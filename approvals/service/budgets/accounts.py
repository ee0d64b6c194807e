"""Finding and creating the accounts that a run's actions count in."""

import json

from approvals.enforcer.policy.budgets import AccountKey, Budget, Labels, account_key
from approvals.errors import Conflict, NotFound
from approvals.service.context import Db, Tx
from approvals.service.inputs import invalid
from approvals.service.known_runs import KnownRun
from approvals.service.masking import stored_identifier
from approvals.store.tables.accounts import Account, AccountCount
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Run
from approvals.values.fields import Name, safe_name
from approvals.values.tags import TagName

# Of one budget in one period. Agents choose their tags, and must not fill the database with accounts.
MAX_ACCOUNTS = 250_000

# How a person names an account. None stands for the runs that lack that tag.
AccountTags = dict[TagName, Name | None]


def labels_of(db: Db, run: Run) -> Labels:
    owner = (("owner", run.owner),) if run.owner else ()
    return (("key", db.require(AgentKey, run.key_id).name), ("profile", run.profile), *owner, *run.tags.items())


def known_run(db: Db, run: Run) -> KnownRun:
    return KnownRun(run.profile, labels_of(db, run), tuple(run.above or ()))


def account_for_adding(tx: Tx, key: AccountKey) -> Account:
    """Other servers may add to it meanwhile, so whoever adds to it must also say what room that relies on."""
    account = tx.get_for_adding(Account, key.id)
    return account if account and account.ends_ms == key.period.ends_ms else account_for_update(tx, key)


def account_for_update(tx: Tx, key: AccountKey) -> Account:
    """An account comes into being with its first use, and stands even if that is then refused."""
    if account := tx.get_for_update(Account, key.id):
        # The budget's time zone may have been changed.
        if account.ends_ms != key.period.ends_ms:
            with tx.kept_if_refused():
                tx.require_for_update(Account, key.id).ends_ms = key.period.ends_ms
        return account
    count_id = key.id.rpartition("/")[0]
    count = tx.get_for_update(AccountCount, count_id)
    if count and count.accounts >= MAX_ACCOUNTS:
        message = f"The budget {key.name} has its {MAX_ACCOUNTS:,} accounts for this period, so it takes no new tag."
        raise Conflict("too_many_accounts", message)
    with tx.kept_if_refused():
        (tx.get_for_update(AccountCount, count_id) or tx.add(AccountCount, id=count_id)).accounts += 1
        labels = json.dumps(key.labels, ensure_ascii=False)
        tx.add(Account, id=key.id, labels=labels, starts_ms=key.period.starts_ms, ends_ms=key.period.ends_ms)
    return tx.require_for_update(Account, key.id)


def named_budget(db: Db, typed: str) -> tuple[str, Budget]:
    name = typed.strip().lower()
    if budget := db.context.policy.all_budgets.get(name):
        return name, budget
    raise NotFound("not_found", f"The policy has no budget named {safe_name(typed)}.")


def named_account(db: Db, name: str, budget: Budget, labels: dict[str, str | None]) -> AccountKey:
    if set(labels) != set(budget.per):
        how = f"must give {' and '.join(budget.per)}, or null for runs without one" if budget.per else "must be empty"
        raise invalid({"account": f"{how}, for the budget {name}"})
    stored = {tag: value and stored_identifier(db.context.keyring, value) for tag, value in labels.items()}
    return account_key(name, budget, stored, db.now_ms)


def refuse_a_misspelling(db: Db, key: AccountKey) -> None:
    """A top-up cannot be taken back, so it makes no new account beside one that differs only in letter case."""
    for spell in (str.lower, str.upper, str.title) if db.get(Account, key.id) is None else ():
        labels = {tag: value and spell(value) for tag, value in key.labels.items()}
        if db.get(Account, account_key(key.name, key.budget, labels, db.now_ms).id):
            meant = ", ".join(safe_name(value) for value in labels.values() if value)
            raise invalid({"account": f"has not been used, but {meant} has. Letter case matters in a tag's value"})


def is_in_use(db: Db, name: str, budget: Budget, account: Account) -> bool:
    """Not once its period has ended, or the policy divides its budget another way."""
    return account_key(name, budget, json.loads(account.labels), db.now_ms).id == account.id
