"""What a person wrote with their answer, marked as theirs for the model that reads it."""

import json

from approvals.client.fields import Json


def with_comment(message: str, comment: str | None) -> str:
    return f"{message} The approver's comment: {comment}" if comment else message


def with_decline(message: str, run: Json) -> str:
    if run.get("declined_by") and not run.get("successor_id"):
        message = message.removesuffix(" A person can grant a fresh run.")
        return with_comment(f"{message} A person has declined to grant a fresh run.", run.get("decline_reason"))
    return message


def approval_note(comment: str | None, changes: Json | None = None) -> str | None:
    """Without changes it says that there were none, since a comment such as "only $50" could pass for an edit."""
    if changes:
        values = json.dumps(changes, ensure_ascii=False)
        words = f"A person changed this call before approving it. It was made with these values, not yours: {values}"
        return with_comment(f"{words}. Their change is final, so do not send the original again.", comment)
    return with_comment("A person approved this call exactly as it was asked.", comment) if comment else None
