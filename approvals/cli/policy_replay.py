"""`approvals policy replay`."""

import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import click
import msgspec

from approvals.cli.output import json_option, note, print_json, table_lines
from approvals.cli.remote import person_client, stated
from approvals.cli.window import days_option, tag_options, window_options, window_words
from approvals.enforcer.policy.warnings import policy_warnings
from approvals.service.policy_file import load_policy
from approvals.service.replay.report import Example, ReplayReport, sections, summary
from approvals.values.text import counted, shorten, visible_line

_POLL_SECONDS = 0.2
_BAR_STEPS = 1000


@click.command("replay")
@click.argument("file", type=click.Path(path_type=Path))
@days_option
@window_options
@tag_options
@json_option
def replay_command(file: Path, as_json: bool, tags: dict[str, str], **options: str | bool | None) -> None:
    """Try another policy on recorded runs. It needs an admin's APPROVALS_USER_TOKEN.

    Nothing is applied.
    """
    loaded = load_policy(file)
    for warning in policy_warnings(loaded.policy):
        note(f"Warning: {warning}")
    report, url = run_replay(loaded.text, options | tags)
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        click.echo("\n".join(report_lines(report, url)))


def run_replay(text: str, options: Mapping[str, object]) -> tuple[ReplayReport, str]:
    """Returns the report, and the address of its page."""
    with person_client() as client:
        replay = client.request("POST", "/v1/policy/replays", {**stated(options), "policy": text})
        hidden = not sys.stderr.isatty()
        with click.progressbar(length=_BAR_STEPS, label="Replaying", file=sys.stderr, hidden=hidden) as bar:
            while replay["status"] == "running":
                time.sleep(_POLL_SECONDS)
                replay = client.request("GET", f"/v1/policy/replays/{replay['id']}")
                steps = _BAR_STEPS if replay["report"] else _BAR_STEPS * replay["done"] // max(replay["total"], 1)
                bar.update(steps - bar.pos)
    if replay["fault"]:
        raise click.ClickException(f"the replay did not finish. {replay['fault']}")
    return msgspec.convert(replay["report"], ReplayReport), replay["url"]


def report_lines(report: ReplayReport, url: str) -> Iterator[str]:
    window = window_words(report.since, report.until)
    yield f"{counted(report.actions, 'action')} of {counted(report.tasks, 'task')} begun {window}."
    if not report.actions:
        return
    yield summary(report)
    for title, changes in sections(report):
        if changes.actions:
            rows = (
                [one.reason, one.profile, one.rule, f"{one.actions:,}", f"{one.tasks:,}", _example(one.examples[0])]
                for one in changes.by_rule
            )
            yield ""
            yield from table_lines([title.upper(), "PROFILE", "RULE", "ACTIONS", "TASKS", "FOR EXAMPLE"], rows)
    if report.not_judged:
        yield "\nNot judged:"
        for cause in report.not_judged_by_cause:
            example = f" For example, {_example(cause.examples[0])}." if cause.examples else ""
            yield visible_line(f"  {counted(cause.actions, 'action')}. {cause.why}{example}")
    yield "\nAssumed:"
    yield from (f"  {assumption}" for assumption in report.assumptions)
    yield f"\nThe same, with links to the runs: {url}"


def _example(example: Example) -> str:
    return f"{shorten(example.name, 40)} in {example.run_id}"
