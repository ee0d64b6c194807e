"""The `approvals` command in the test's own process, for where a real process would add nothing but its start."""

import json
import re
import shlex
import subprocess
from contextlib import contextmanager

from click.testing import CliRunner

from approvals.cli import main
from tests.commands import APPROVALS, clean_environment


class Shell:
    def __init__(self, **variables):
        self.variables = variables

    @classmethod
    def beside(cls, server, **variables):
        """With the server's database, and its approver's token."""
        return cls(
            **server.environ | {"APPROVALS_URL": server.url, "APPROVALS_USER_TOKEN": server.approver.token} | variables
        )

    def run(self, line, *more, stdin=None):
        return CliRunner().invoke(
            main, [*shlex.split(line), *map(str, more)], stdin, env=self.variables, catch_exceptions=False, color=True
        )

    def out(self, line, *more, stdin=None):
        result = self.run(line, *more, stdin=stdin)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line, *more):
        return json.loads(self.out(line, *more, "--json"))

    def error(self, line, *more, stdin=None):
        """The one line of a refusal."""
        result = self.run(line, *more, stdin=stdin)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.output
        return result.stderr


class Started(subprocess.Popen):
    """The real command, still running."""

    seen = ""

    def expect(self, pattern):
        """Reads on until a line has the pattern, and returns what it matched, or its group."""
        for line in self.stdout:
            self.seen += line
            if found := re.search(pattern, line):
                return found[found.lastindex or 0]
        raise AssertionError(f"it ended without saying {pattern}:\n{self.seen}")


@contextmanager
def started(*arguments, home, before=(), **variables):
    command, environment = [*before, *APPROVALS, *map(str, arguments)], clean_environment(home, **variables)
    with Started(
        command, env=environment, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
