"""Reading a secret as people paste or save it. No message here quotes any of it."""

import codecs
import re
import textwrap
from contextlib import suppress

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

from approvals.service.inputs import invalid

MAX_SECRET_BYTES = 16_384

_INVISIBLE = re.compile("[\ufeff\u200b-\u200d\u2060]|\x1b\\[20[01]~")
_QUOTED = re.compile("[\"'`“‘](.*)[\"'`”’]", re.DOTALL)  # noqa: RUF001
# A line of a .env file. Base64 may end in = too, but has no underscore and nothing after its padding.
_VARIABLE = re.compile(r"(?:export +\w+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|TOKEN|KEY|SECRET|PASSWORD) *= *([^=].*)")
_NAMED_VALUE = re.compile(r"^(?:export +)?(\w+) *[=:] *(.+)$", re.MULTILINE)
# The parts of a secret that has several, each as its name ends in the files that hold them.
_PARTS = {
    "basic": ("username|user", "password"),
    "oauth2": ("clientid", "clientsecret"),
    "aws": ("accesskeyid", "secretaccesskey", "sessiontoken"),
}
_FORMS = {
    "basic": "USER:PASSWORD. For a key that is sent as the user, put a colon after it",
    "oauth2": "CLIENT_ID:CLIENT_SECRET",
    "aws": "ACCESS_KEY_ID:SECRET_ACCESS_KEY, or one profile of a credentials file",
}


def read_secret(auth: str, given: bytes | str) -> str:
    """The form in which it is kept: a secret of several parts has one on each line. Call it before the verb."""
    if auth == "none":
        if given.strip():
            raise invalid({"secret": "does not apply to auth none"})
        return ""
    try:
        text = _text(given)
        if auth == "key":
            return _private_key(text)
        lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("# ")]
        return "\n".join(_parts(auth, lines)) if auth in _PARTS else _header_value(auth, _one_value(lines))
    except ValueError as fault:
        raise invalid({"secret": str(fault)}) from None


def _text(given: bytes | str) -> str:
    if len(given) > MAX_SECRET_BYTES:
        raise ValueError(f"must be at most {MAX_SECRET_BYTES // 1024} KiB")
    if isinstance(given, bytes):
        # Windows PowerShell's > writes UTF-16.
        is_wide = given.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            given = given.decode("utf-16" if is_wide else "utf-8")
        except UnicodeDecodeError:
            raise ValueError("must be text") from None
    text = "\n".join(_INVISIBLE.sub("", given).replace("\xa0", " ").splitlines())
    if not text.strip():
        raise ValueError("is empty")
    return text


def _unquoted(text: str) -> str:
    return quoted[1].strip() if (quoted := _QUOTED.fullmatch(text.strip())) else text.strip()


def _one_value(lines: list[str]) -> str:
    if len(lines) != 1:
        raise ValueError(f"must be one line, and has {len(lines)}")
    variable = _VARIABLE.fullmatch(lines[0])
    return _unquoted(variable[1] if variable else lines[0])


def _header_value(auth: str, value: str) -> str:
    header = auth.partition(":")[2] or "authorization"
    value = re.sub(rf"(?i)^{re.escape(header)} *: *", "", value)
    if auth == "bearer":
        value = re.sub(r"(?i)^bearer +", "", value)
    if not re.fullmatch(r"[!-~]+" if auth == "bearer" else r"[ -~]+", value):
        raise ValueError("must be the key alone, with no spaces or special characters")
    return value


def _parts(auth: str, lines: list[str]) -> list[str]:
    named = [(re.sub(r"[\W_]", "", name.lower()), _unquoted(value)) for name, value in _named_values(lines)]
    found = [[value for name, value in named if re.search(f"({part})$", name)] for part in _PARTS[auth]]
    if any(len(values) > 1 for values in found):
        raise ValueError("holds several credentials: give just one")
    if found[0] and found[1]:
        parts = [values[0] for values in found if values]
    else:
        parts = _one_value(lines).split(":", len(found) - 1) if len(lines) == 1 else []
    is_whole = len(parts) > 1 and (any(parts) if auth == "basic" else all(parts))
    if not is_whole or not "".join(parts).isprintable() or (auth == "aws" and not "".join(parts).isascii()):
        raise ValueError(f"must be {_FORMS[auth]}")
    return parts


def _named_values(lines: list[str]) -> list[tuple[str, str]]:
    """From JSON, a CSV file as AWS's console gives it, or lines of NAME=VALUE."""
    text = "\n".join(lines)
    with suppress(msgspec.DecodeError):
        msgspec.json.decode(text, type=dict)
        return [
            (name, msgspec.json.decode(value)) for name, value in re.findall(r'"(\w+)"\s*:\s*("(?:[^"\\]|\\.)*")', text)
        ]
    if len(lines) == 2 and lines[0].count(",") == lines[1].count(",") > 0:
        return list(zip(lines[0].split(","), lines[1].split(","), strict=True))
    return _NAMED_VALUE.findall(text)


def _private_key(text: str) -> str:
    key = textwrap.dedent(_unquoted(textwrap.dedent(text)).replace("\\n", "\n")) + "\n"
    try:
        (load_ssh_private_key if "OPENSSH PRIVATE KEY" in key else load_pem_private_key)(key.encode(), None)
    except TypeError:
        raise ValueError("must be a private key with no passphrase: `ssh-keygen -p` takes one off a copy") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("must be a private key, from its BEGIN line to its END line, and not the .pub file") from None
    return key
