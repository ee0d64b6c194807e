"""Where the secret is kept: in a variable or a file, with the next one beside it during a rotation."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from approvals.errors import SetupError
from approvals.settings import SHORTEST_SECRET, Settings


def present_secret(settings: Settings) -> str | None:
    return settings.secret_key.get_secret_value() if settings.secret_key else _read(settings.secret_file)


def next_secret(settings: Settings) -> str | None:
    if settings.next_secret_key:
        return settings.next_secret_key.get_secret_value()
    return None if settings.secret_key else _read(settings.next_secret_file)


def held_secrets(settings: Settings) -> list[str]:
    # The next one is read first, since a rotation may rename it to the present one in between.
    return [secret for secret in (next_secret(settings), present_secret(settings)) if secret is not None]


def read_or_create_secret(path: Path, secret: str | None = None) -> str:
    if _read(path) is None:
        try:
            _create(path, secret or secrets.token_urlsafe(32))
        except OSError as error:
            raise SetupError(f"cannot write {path}: {error.strerror}") from None
    found = _read(path) or ""
    if found != secret and len(found) < SHORTEST_SECRET:
        raise SetupError(f"{path} must hold at least {SHORTEST_SECRET} characters. Delete it to have one made")
    return found


def _create(path: Path, secret: str) -> None:
    # Linked into place whole, so that two commands started together agree on one secret.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secret + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Puts a new file's name on disk. Windows has no such step."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not text, so it is not a secret of ours: restore it from a backup") from None
    except OSError as error:
        raise SetupError(f"cannot use {path}: {error.strerror}") from None
