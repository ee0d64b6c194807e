"""What an SSH connection takes for reading, which is all that goes unasked in production. None is ever run."""

from pathlib import Path

import pytest

from approvals.enforcer.shell.lookup import Table
from approvals.enforcer.shell.reader import read_command


@pytest.mark.parametrize(("samples", "only_reads"), [("remote_reads.txt", True), ("remote_changes.txt", False)])
def test_diagnosis_only_reads_and_the_same_programs_changes_do_not(samples, only_reads):
    table, commands = Table(), Path(__file__).with_name(samples).read_text().splitlines()

    assert [one for one in commands if read_command(table, one, remote=True).only_reads != only_reads] == []
