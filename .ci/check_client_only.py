"""Checks an environment that holds the client-only distribution and nothing else."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from approvals.cli import AGENT_COMMANDS, COMMANDS

MOST_MB = 15
COMMAND = Path(sys.executable).with_name("approvals")


def check_size():
    megabytes = sum(path.stat().st_blocks for path in Path(sysconfig.get_path("purelib")).rglob("*")) * 512 / 10**6
    print(f"The client-only distribution takes {megabytes:.1f} MB.")
    assert megabytes < MOST_MB


def check_says_what_to_install(command, advice):
    done = subprocess.run(command, env={}, capture_output=True, text=True)
    assert done.returncode == 1 and advice in done.stderr.splitlines()[-1], (command, done)


if __name__ == "__main__":
    check_size()
    for arguments in (["--version"], *([name, "--help"] for name in AGENT_COMMANDS)):
        subprocess.check_output([COMMAND, *arguments], env={})
    for name in COMMANDS.keys() - AGENT_COMMANDS:
        check_says_what_to_install([COMMAND, name], "run: pip install .")
    check_says_what_to_install([COMMAND, "mcp", "--", "some-server"], "Run: pip install")
    for code, advice in {
        "import approvals.testing": "run: pip install .",
        "import approvals.adapters.langchain": "genai-prices is not installed",
    }.items():
        check_says_what_to_install([sys.executable, "-c", code], advice)
