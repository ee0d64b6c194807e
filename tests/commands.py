"""The real `approvals` command, in a process of its own and a clean environment."""

import os
import subprocess
import sys

APPROVALS = [sys.executable, "-m", "approvals"]


def clean_environment(home, **variables):
    return {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONUTF8": "1", **variables}


def approvals(*arguments, home, stdin="", **variables):
    command = [*APPROVALS, *map(str, arguments)]
    environment = clean_environment(home, **variables)
    return subprocess.run(command, input=stdin, env=environment, cwd=home, capture_output=True, text=True, check=False)
