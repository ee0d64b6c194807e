"""The model's words on a card, however oddly they come."""

import json

import pytest

from approvals.adapters.claude_code.tools import action_fields
from approvals.adapters.justifications import as_justification


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (" \n", None),
        ("a\0b\ud800c", "a\ufffdb\ufffdc"),
        ("word " * 398 + "sk-" + "a1" * 20, "word " * 398 + "…"),
        ("語" * 30_000, "語" * 2000 + "…"),
    ],
    ids=["blank", "unstorable", "a secret at the cut", "long"],
)
def test_any_words_are_a_justification_that_the_service_takes(agent, words, shown):
    justification = as_justification(words)
    asked = agent.ask(agent.open(), "pay", effect="write", max_cost_usd="20", justification=justification)
    assert asked["card"]["justification"] == shown


def line(message_id, **block):
    return json.dumps({"type": "assistant", "message": {"id": message_id, "content": [block]}}) + "\n"


CALL = line("m2", type="tool_use", id="toolu_1")
SAID = line("m1", type="text", text="Earlier.") + line("m2", type="text", text="The tests pass.")


@pytest.mark.parametrize(
    ("transcript", "claim"),
    [
        (SAID + CALL + '{"type": "assistant", "mess', "Push\nThe tests pass."),
        (line("m0", type="text", text="x" * 300_000) + SAID + CALL, "Push\nThe tests pass."),
        (SAID, "Push"),
        ('["assistant"]\n' + CALL, "Push"),
        (None, "Push"),
    ],
    ids=["half written", "long", "without the call", "another format", "missing"],
)
def test_claude_code_s_transcript_gives_only_the_words_of_the_call_s_own_message(tmp_path, transcript, claim):
    path = tmp_path / "transcript.jsonl"
    if transcript:
        path.write_text(transcript)
    event = {"hook_event_name": "PreToolUse", "cwd": str(tmp_path), "transcript_path": str(path)}
    event |= {"tool_name": "Bash", "tool_use_id": "toolu_1", "tool_input": {"command": "ls", "description": "Push"}}
    fields = action_fields(event, may_wait=False)
    assert fields["justification"] == claim
    # A card must wait for the words if the file, or the call's line in it, may still come.
    assert fields.get("justification_follows", False) == (transcript in (None, SAID))
