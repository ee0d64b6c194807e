"""Ids sort by age, and each begins with its parent's: task, then run, then action and its card.

So the rows of one run lie together on disk, and every row that a request needs can be named before any is read.
"""

import secrets

MAX_RUNS_PER_TASK = 16**3
_TASK_LENGTH = 21
_RUN_LENGTH = _TASK_LENGTH + 3
# The ids of one task's runs agree in so many characters.
TASK_PREFIX_LENGTH = len("run_") + _TASK_LENGTH

# The letter in a history summary's id that says which kind it is.
OPERATION, WRITES, PAYOUTS, LOOP, ASKED, SEEN = "o", "w", "p", "l", "a", "s"
# Summaries of payouts belong to no task. Their ids begin with this, and sort after those of all other summaries.
PAYOUTS_PREFIX = f"payouts/{PAYOUTS}"


def new_id(kind: str, now_ms: int) -> str:
    return f"{kind}_{now_ms:011x}{secrets.token_hex(5)}"


def first_run_id(now_ms: int) -> str:
    return f"{new_id('run', now_ms)}000"


def runs_from(moment_ms: int) -> str:
    """Sorts just before the runs of every task that began at that moment or later."""
    return f"run_{max(moment_ms, 0):011x}"


def task_began_ms(any_id: str) -> int:
    return int(stem(any_id)[:11], 16)


def run_number(run_id: str) -> int:
    """0 for a task's first run. Its children and the runs granted after it are numbered on from there."""
    return int(run_id[-3:], 16)


def numbered_run_id(run_id: str, number: int) -> str:
    return f"{run_id[:-3]}{number:03x}"


def stem(any_id: str) -> str:
    return any_id.partition("_")[2]


def task_stem(any_id: str) -> str:
    return stem(any_id)[:_TASK_LENGTH]


def run_id_of(any_id: str) -> str:
    return "run_" + any_id.partition("_")[2][:_RUN_LENGTH]


def action_id(run_id: str, serial: int) -> str:
    return f"act_{stem(run_id)}{serial:08x}"


def action_serial(action_id: str) -> int:
    return int(action_id[-8:], 16)


def action_id_of(card_id: str) -> str:
    return f"act_{stem(card_id)}"


def card_id_of(action_id: str) -> str:
    return f"card_{stem(action_id)}"


def standing_id_of(card_id: str) -> str:
    return f"std_{stem(card_id)}"


def summary_id(run_id: str, kind: str, digest: str) -> str:
    """What was written belongs to the whole task, and the other summaries to one run."""
    return f"{task_stem(run_id) if kind in (OPERATION, WRITES) else stem(run_id)}/{kind}{digest}"


def payouts_id(key_id: str, writes_id: str) -> str:
    """It is the same for identical writes in every task of one key."""
    return f"{PAYOUTS_PREFIX}{key_id}/{writes_id.partition('/')[2]}"


def same_summary_in(run_id: str, summary_id: str) -> str:
    return f"{stem(run_id)}/{summary_id.partition('/')[2]}"


def summary_kind(summary_id: str) -> str:
    return summary_id.partition("/")[2][0]


def action_range(run_id: str, *, with_earlier_runs: bool = False) -> tuple[str, str]:
    """The ids between which a run's actions lie."""
    return f"act_{task_stem(run_id) if with_earlier_runs else stem(run_id)}", f"act_{stem(run_id)}g"
