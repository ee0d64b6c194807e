"""A rotation ends the key's old token, or the old secret's run tokens, at once, on every server, and no other token."""

from tests.chaos.run_tokens import run_token_under


def misused_tokens(journal, _store):
    rotations = {rotation.old_token: rotation for rotation in journal.rotations}
    for run_id in {told.request.who for told in journal.exchanges if told.request.who.startswith("run_")}:
        rotations |= {run_token_under(one.old_token, run_id): one for one in journal.secret_rotations}
    for told in journal.exchanges:
        rotation = rotations.get(told.token)
        if told.status == 401 and not (rotation and rotation.began < told.received):
            yield f"a token that still held was refused: {told}"
        if told.status not in (401, 503) and rotation and told.sent > rotation.ended:
            yield f"a token that had been rotated away was served: {told}"
