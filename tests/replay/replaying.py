"""A replay in the test's own process, which spares the start of another."""

from pathlib import Path

from approvals.service.inputs import parse
from approvals.service.insights.window import Window, span_of
from approvals.service.policy_file import load_policy
from approvals.service.replay.replayer import replay
from approvals.service.replay.report import sections


def replayed(server, text, **window):
    window = parse(Window, window)
    span = span_of(window, server.clock.now_ms())
    return server.service.read(replay, load_policy(Path(), text), window, span, lambda done, total: None)


def changes(report):
    """Such as {"cards gained: policy_rule by tools[0].ask": 2}, with what was not judged under its cause."""
    found = {
        f"{title.lower()}: {one.reason}{f' by {one.rule}' if one.rule else ''}": one.actions
        for title, section in sections(report)
        for one in section.by_rule
    }
    found |= {f"not judged: {cause.code}": cause.actions for cause in report.not_judged_by_cause}
    return found | ({"other reasons": report.other_reasons} if report.other_reasons else {})
