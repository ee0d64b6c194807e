"""Claude Code's side of the hook: a stand-in that sends its events, and the real CLI in a scratch home."""

import itertools
import json
import subprocess
from pathlib import Path

import claude_agent_sdk

from approvals import Client
from approvals.adapters.claude_code.hook import Conversation
from tests.commands import approvals, clean_environment

CLAUDE = Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"


class Host:
    """Each event goes to the real command, in a process of its own."""

    def __init__(self, url, token, home, *options):
        self.url, self.token, self.home, self.options = url, token, home, options
        self.session_id, self.prompt_id = "s1", "first"
        self._numbers = itertools.count()

    def event(self, name, **fields):
        common = {"session_id": self.session_id, "cwd": str(self.home), "prompt_id": self.prompt_id}
        return json.dumps({"hook_event_name": name, **common, **fields})

    def send(self, name, **fields):
        return self.send_text(self.event(name, **fields))

    def send_text(self, text):
        variables = {"APPROVALS_URL": self.url, "APPROVALS_TOKEN": self.token}
        done = approvals("hook", *self.options, home=self.home, stdin=text, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def call(self, tool, **arguments):
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"toolu_{next(self._numbers)}"}

    def ask(self, tool, **arguments):
        return self.send("PreToolUse", **self.call(tool, **arguments))


class InstalledHost(Host):
    """Runs what `hook install` wrote, as Claude Code does. Leaving it ends the session."""

    def __enter__(self):
        installed = approvals("hook", "install", "--url", self.url, *self.options, home=self.home)
        assert installed.returncode == 0, installed.stderr
        hooks = json.loads((self.home / ".claude/settings.json").read_bytes())["hooks"]
        self.handlers = {name: groups[0]["hooks"][0] for name, groups in hooks.items()}
        self.environment = clean_environment(self.home, APPROVALS_URL=self.url, APPROVALS_TOKEN=self.token)
        self.environment["CLAUDE_PROJECT_DIR"] = str(self.home)
        return self

    def __exit__(self, *exception):
        self.send("SessionEnd")

    def start(self, text):
        command = self.handlers[json.loads(text)["hook_event_name"]]["command"]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        hook = subprocess.Popen(command, shell=True, env=self.environment, cwd=self.home, **options)
        hook.stdin.write(text)
        hook.stdin.close()
        return hook

    def send_text(self, text):
        with self.start(text) as hook:
            answer = hook.stdout.read()
        assert hook.returncode == 0
        return json.loads(answer)


class QuickHost(Host):
    """Skips the process, for long conversations. A refusal is raised."""

    def send_text(self, text):
        Conversation(Client(self.url, self.token, retry_for=0, persist_for=0), "default", json.loads(text)).handle(0)
        return {}

    def use(self, tool, result="", **arguments):
        call = self.call(tool, **arguments)
        self.send("PreToolUse", **call)
        self.send("PostToolUse", **call, tool_response=result)


def denial(answer):
    """The reason given, and whether the loop is ended too."""
    decision = answer["hookSpecificOutput"]
    assert (decision["hookEventName"], decision["permissionDecision"]) == ("PreToolUse", "deny")
    return decision["permissionDecisionReason"], answer.get("continue") is False


def add_skill(home, *commands):
    """The skill `status-check`, which runs these as it is loaded."""
    folder = home / ".claude/skills/status-check"
    folder.mkdir(parents=True)
    lines = ["---", "name: status-check", "description: Shows the status", "---", *(f"!`{line}`" for line in commands)]
    (folder / "SKILL.md").write_text("\n".join(lines))


def claude(home, *options, prompt="Go.", **variables):
    """One prompt to the real CLI, in `home`/project. The caller points it at a model on loopback."""
    project = home / "project"
    project.mkdir(exist_ok=True)
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    command = [CLAUDE, "-p", prompt, "--output-format", "json", "--permission-mode", "default", *options]
    environment = clean_environment(home, **quiet, **variables)
    done = subprocess.run(
        command, cwd=project, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
