"""Someone who follows a guide: in an empty folder, with terminals and a browser."""

import html
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.cli.runner import Started
from tests.commands import clean_environment
from tests.docs_examples import ROOT
from tests.waiting import eventually
from tests.web.visitor import PASSWORD, Visitor, words


class Terminal(Started):
    """One shell, so that what a block exports or enters holds for the next."""

    def begin(self, block):
        self.seen = ""
        print(f"{{ {block}\n}} </dev/null; echo status=$?", file=self.stdin, flush=True)

    def finish(self, status=0):
        """What the block printed."""
        assert int(self.expect(r"status=(\d+)$")) == status, self.seen
        return self.seen.rpartition("status=")[0]

    def run(self, block, status=0):
        self.begin(block)
        return self.finish(status)


class Reader(ExitStack):
    def __init__(self, home):
        super().__init__()
        self.home, self.folder, self.programs = home, home / "guide", home / "bin"
        self.folder.mkdir()
        self.programs.mkdir()
        self.url = ""

    def terminal(self, **variables):
        path = os.pathsep.join([str(self.programs), str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = clean_environment(self.home, PATH=path, APPROVALS_URL=self.url, **variables)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        shell = self.enter_context(Terminal("sh", cwd=self.folder, env=environment, start_new_session=True, **pipes))
        self.callback(os.killpg, shell.pid, signal.SIGKILL)
        return shell

    def save(self, name, block):
        (self.folder / name).write_text(block)

    def read(self, name):
        return (self.folder / name).read_text()

    def serve(self, block):
        """Starts the server, on a free port in place of its usual one, and becomes its admin."""
        terminal = self.terminal()
        terminal.begin(f"{block.strip()} --port 0")
        self.url = terminal.expect(r"Serving on (\S+)")
        self.browser = Visitor(self)
        self.choose(terminal.expect(r"one-time link: (\S+)"), "Create admin", email="a@example.com", password=PASSWORD)

    def links(self, page, start):
        """The different links on a page that begin so."""
        found = re.findall(rf'href="({re.escape(start)}[^"#]*)', self.browser.get(page).text)
        return [*dict.fromkeys(map(html.unescape, found))]

    def next_card(self):
        (card,) = eventually(lambda: self.links("/", "/cards/card_"), seconds=90)
        return card

    def ended_cards(self):
        assert not self.links("/", "/cards/card_")
        return self.links("/decisions", "/cards/card_")

    def choose(self, page, label, **fields):
        """Presses the button that has this label."""
        for form, inside in re.findall(r"<form([^>]*)>(.*?)</form>", self.browser.get(page).text, re.DOTALL):
            for button, text in re.findall(r"<button([^>]*)>(.*?)</button>", inside, re.DOTALL):
                if re.sub(r"<[^>]+>", "", text).strip() == label:
                    action = re.search(r'action="([^"]+)"', button + form)
                    answer = self.browser.post(html.unescape(action[1]) if action else page, **fields)
                    assert answer.ok, words(answer)
                    return
        raise AssertionError(f"{page} has no button {label}")


def steps(name):
    """Every block of a guide, in order, so that a test which unpacks them fails if one is added."""
    return re.findall(r"^```\w+\n(.*?)^```$", (ROOT / f"docs/guide-{name}.md").read_text(), re.DOTALL | re.MULTILINE)
