"""Naming a tool call, so that the service knows it when it is retried or resumed."""

import hashlib
import json


def operation_of(call_id: str | None, name: str, arguments: object, turn: int = 0) -> str | None:
    """Some models number their calls afresh in each turn, so by its id alone a new write could look already done."""
    if not call_id:
        return None
    call = json.dumps([call_id, name, arguments, turn], sort_keys=True)
    return f"{call_id[:64]}-{hashlib.sha256(call.encode()).hexdigest()[:16]}"
