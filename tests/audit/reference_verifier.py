"""The hashes and signatures of an audit export, with none of the project's code: `reference_verifier.py EXPORT KEY`.

It is no substitute for `approvals audit verify`, since it does not compare checkpoints with events.
Times are milliseconds since 1970 UTC, keys are hex, and other bytes are base64. An event's `sealed` is a 12-byte nonce
and AES-256-GCM ciphertext, under a key for each UTC day, bound to the event's chain, number, time and kind.
"""

import json
import sys
from base64 import b64decode as raw
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def lines(*values):
    return "".join(f"{value.hex() if isinstance(value, bytes) else value}\n" for value in values).encode()


def key(in_hex):
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(in_hex))


checkpoint = last = head = b""
for it in map(json.loads, Path(sys.argv[1]).read_bytes().splitlines()):
    if it["type"] == "export":
        whole = sha256(lines("export", it["format"], it["at_ms"], int(it["details"])))
        former = it.get("former_keys", [])
        for old_key, number, hash in former:
            whole.update(lines(old_key, number, raw(hash)))
    elif it["type"] == "checkpoint":
        heads = sha256(b"".join(lines(chain, events, raw(hash)) for chain, events, hash in it["heads"])).digest()
        previous = checkpoint or raw(it["previous"])
        checkpoint = sha256(lines("checkpoint", it["number"], it["at_ms"], previous, heads)).digest()
        signer = next((old_key for old_key, number, _ in former if it["number"] <= number), sys.argv[2])
        key(signer).verify(raw(it["signature"]), checkpoint)
        whole.update(checkpoint)
    elif it["type"] == "chain":
        assert last == head
        last, head = b"", raw(it["hash"])
        whole.update(lines(it["chain"], it["events"], head))
    elif it["type"] == "event":
        last = sha256(last + lines(it["chain"], it["number"], it["at_ms"], it["kind"]) + raw(it["sealed"])).digest()
        assert last == raw(it["hash"])
        if "details" in it:
            plain = json.dumps(it["details"], sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            whole.update(sha256(last + plain.encode()).digest())
    else:
        assert last == head
        key(sys.argv[2]).verify(raw(it["signature"]), whole.digest())
        print("signed")
