"""An open installation, which runs queries and verbs: `service.write(approve_card, person, card_id, approval)`.

A verb is a function that changes something, and takes the transaction first. A door is any way in that calls one:
the pages, the API, Slack or the command line.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Concatenate, ParamSpec, Self, TypeVar

from approvals.clock import Clock
from approvals.errors import SetupError
from approvals.keyring import Keyring
from approvals.service.context import Context, Db, Tx
from approvals.service.counters import Counters
from approvals.service.fairness.shares import Shares
from approvals.service.installation.ownership import claim_database
from approvals.service.installation.secret_in_force import follow_rotation
from approvals.service.installation.timekeeping import latest_live_moment_ms
from approvals.service.known_runs import KnownRuns
from approvals.service.notifications.channels import stored_channels
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings, load_settings
from approvals.store.database import Database
from approvals.store.migrate import migrate
from approvals.store.store import Store

P = ParamSpec("P")
T = TypeVar("T")

# The rows that a background sweep takes at once: few enough that agents' requests get a turn between two batches.
SWEEP_BATCH = 200


class Service:
    def __init__(self, environ: Mapping[str, str], clock: Clock | None = None) -> None:
        settings = load_settings(Settings, environ)
        policy_file = PolicyFile(settings.policy)
        try:
            database = _open_database(settings)
        except OSError as error:
            raise SetupError(f"cannot use {error.filename}: {error.strerror}") from None
        migrate(database)
        # The empty keyring is replaced by `claim_database`, which finds out which secret the database uses.
        self.context = Context(environ, settings, Keyring(""), policy_file)
        self.store = Store(database, clock, self.context)
        self.clock = self.store.clock
        self.counters = Counters()
        self.known_runs = KnownRuns()
        self.shares = Shares()
        # Tells long upkeep to leave the rest for next time.
        self.is_stopping = False
        try:
            self.write(claim_database)
        except BaseException:
            self.close()
            raise
        self.store.on_begin = follow_rotation
        self.clock.catch_up(self.read(latest_live_moment_ms))
        self.context.channels = self.read(stored_channels)

    def read(self, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.store.reading() as db:
            return query(db, *args, **kwargs)

    def write(self, verb: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs the verb in a transaction, and returns once that is on disk. Nothing slow belongs in a verb."""
        return self.store.write(lambda tx: verb(tx, *args, **kwargs))

    def write_async(self, verb: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        return self.store.write_async(lambda tx: verb(tx, *args, **kwargs))

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_database(settings: Settings) -> Database:
    settings.make_data_dir()
    return Database(settings.database, direct_url=settings.direct_database)
