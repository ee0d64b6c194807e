"""Which secret the database is under. It keeps that secret's fingerprint, and the retired ones sealed with it."""

import msgspec

from approvals.errors import SetupError, Unavailable
from approvals.keyring import Keyring, Retired
from approvals.service.context import Db, Tx
from approvals.service.installation.facts import locked_fact
from approvals.service.installation.secret_files import held_secrets, read_or_create_secret
from approvals.store.tables.installation import Fact

SECRET = "secret"
_RETIRED = "retired secrets"


def find_keyring(db: Db) -> Keyring:
    """Under another secret no stored digest would match, and finished writes could be repeated."""
    settings, known = db.context.settings, db.get(Fact, SECRET)
    if known is None:
        given = settings.secret_key
        return Keyring(given.get_secret_value() if given else read_or_create_secret(settings.secret_file))
    held = held_secrets(settings)
    if not held:
        raise SetupError(f"the secret is missing: set APPROVALS_SECRET_KEY, or restore {settings.secret_file}")
    keyring = next((keyring for keyring in map(Keyring, held) if keyring.fingerprint == known.value), None)
    stored = db.get(Fact, _RETIRED)
    if keyring is None:
        was = f"has been rotated to the secret {known.value[:8]}" if stored else "was set up with another secret"
        raise SetupError(f"this database {was}: set APPROVALS_SECRET_KEY to it, or restore secret.key")
    if stored is None:
        return keyring
    if not (retired := keyring.unseal(_RETIRED, bytes.fromhex(stored.value), b"")):
        raise SetupError("the database's record of its earlier secrets has been altered: restore it from a backup")
    return Keyring(keyring.secret, msgspec.json.decode(retired, type=list[Retired]))


def follow_rotation(db: Db) -> None:
    """Begins every transaction, so that nothing is done under a secret once another has replaced it."""
    own, known = db.context.keyring, db.get(Fact, SECRET)
    # A read that began before a rotation still sees the earlier fingerprint.
    if known and known.value != own.fingerprint and all(known.value != one.fingerprint for one in own.former):
        try:
            db.context.keyring = find_keyring(db)
        except SetupError as error:
            raise Unavailable("secret_rotated", f"This server cannot go on: {error}.") from None


def locked_keyring(tx: Tx) -> Keyring:
    """For what must not be signed or sealed under a secret that a rotation is replacing at this moment."""
    tx.lock(Fact, [SECRET])
    follow_rotation(tx)
    return tx.context.keyring


def put_in_force(tx: Tx, keyring: Keyring) -> None:
    locked_fact(tx, SECRET).value = keyring.fingerprint
    if keyring.retired:
        sealed = keyring.seal(_RETIRED, msgspec.json.encode(keyring.retired), b"")
        locked_fact(tx, _RETIRED).value = sealed.hex()
