"""Writing suggestions into a policy file's text, keeping its layout and its comments.

TOML lets no key or table be stated twice, so a suggestion is never offered as lines to uncomment.
"""

import re
import textwrap
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from approvals.clock import to_datetime
from approvals.service.insights.advice import Advice, toml_key, toml_value
from approvals.service.insights.evidence import Evidence
from approvals.service.insights.views import Change
from approvals.service.insights.window import Span

_WIDTH = 110
_OPENING = "Suggestions from the runs created between"
_EARLIER_NOTES = re.compile(rf"^## {_OPENING} .*\n(?:(?:##|# ).*\n?|\r?\n(?=## ====))*", re.MULTILINE)


class Draft:
    def __init__(self, policy_text: str, span: Span) -> None:
        self._document: Any = tomlkit.parse(_EARLIER_NOTES.sub("", policy_text))
        self.profiles: list[str] = list(self._document["profiles"])
        since, until = (f"{to_datetime(moment):%Y-%m-%d %H:%M}" for moment in (span.since_ms, span.until_ms))
        self._notes = _prose(
            f"{_OPENING} {since} and {until} UTC. Those marked [x] are made above. What would loosen anything is "
            "for a person to judge: draft again with --take and its id, or with --skip to leave one out."
        )

    def begin_profile(self, name: str, evidence: Evidence) -> None:
        shadow = f", of which in shadow mode (unenforced): {evidence.shadow_runs:,}" if evidence.shadow_runs else ""
        self._notes += ["", *_prose(f"==== profiles.{toml_key(name)}. Ended runs: {evidence.costs.size:,}{shadow}.")]

    def add(self, name: str, advice: Advice, change: Change) -> None:
        self._notes += ["##", *_prose(advice.why)]
        if change.id:
            verb = "Add a tool rule with" if advice.rule else "Set"
            self._notes.append(f"## [{'x' if change.taken else ' '}] {change.id}: {verb} {change.settings}")
        if change.taken:
            _set_keys(self._document["profiles"][name], advice)
            if advice.rule:
                _add_rule(self._document["profiles"][name], advice)

    def text(self) -> str:
        return "\n".join([tomlkit.dumps(self._document).rstrip(), "", *self._notes, ""])


def _prose(text: str) -> list[str]:
    """Each line begins with `##`, so that it stays a comment if someone uncomments the block around it."""
    return [f"## {line}" for line in textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)]


def _set_keys(profile: Any, advice: Advice) -> None:
    """Two suggestions may each add to one list."""
    for key, value in advice.keys.items():
        present = profile.get(key)
        if isinstance(value, list) and isinstance(present, list):
            present.extend(item for item in value if item not in present)
        else:
            profile[key] = tomlkit.value(toml_value(value))


def _add_rule(profile: Any, advice: Advice) -> None:
    if "tools" not in profile:
        has_a_heading = isinstance(profile, Table) and not profile.is_super_table()
        profile["tools"] = tomlkit.aot() if has_a_heading else tomlkit.array()
    if isinstance(profile["tools"], AoT):
        rule = tomlkit.table()
        rule.update({key: tomlkit.value(toml_value(value)) for key, value in advice.rule.items()})
        profile["tools"].append(rule.add(tomlkit.nl()))
    else:
        profile["tools"].append(tomlkit.value(f"{{ {advice.settings} }}"))
