"""Runs the TypeScript client, compiled afresh into a scratch folder so that no stale build is tested."""

import itertools
import json
import shutil
import subprocess
import threading
from concurrent.futures import Future

import pytest

from tests.commands import clean_environment
from tests.docs_examples import ROOT

PACKAGE = ROOT / "clients/typescript"
_MODULES = PACKAGE / "node_modules"


def require_node():
    if not (shutil.which("node") and _MODULES.is_dir()):
        pytest.skip("Node, or the TypeScript client's packages, are not installed")


def compile_into(folder):
    """`make lint` checks the types. Without that, this takes a second."""
    require_node()
    options = ["--noEmit", "false", "--noCheck", "--noResolve", "--rootDir", ".", "--outDir", folder]
    subprocess.run(["node", _MODULES / ".bin/tsc", *options], cwd=PACKAGE, check=True)
    (folder / "src").rename(folder / "dist")
    shutil.copy(PACKAGE / "package.json", folder)
    return folder


def with_ai(compiled, folder, version):
    """A copy that finds that major version of the AI SDK and of its providers."""
    shutil.copytree(compiled, folder, dirs_exist_ok=True)
    (folder / "node_modules/@ai-sdk").mkdir(parents=True)
    (folder / "node_modules/zod").symlink_to(_MODULES / "zod")
    for name in ("ai", "@ai-sdk/openai", "@ai-sdk/anthropic"):
        (folder / "node_modules" / name).symlink_to(_MODULES / (name if version == 6 else f"{name}-for-{version}"))
    assert json.loads((folder / "node_modules/ai/package.json").read_text())["version"].startswith(f"{version}.")
    return folder


class NodeScript:
    """A script of clients/typescript/test, which answers each call with its outcome."""

    def __init__(self, compiled, script):
        command, pipe = ["node", compiled / "test" / script], subprocess.PIPE
        self._node = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=clean_environment(compiled))
        self._calls, self._ids = {}, itertools.count()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def call(self, verb, on, name, given):
        future = Future()
        future.id = next(self._ids)
        self._calls[future.id] = future
        call = {"id": future.id, "verb": verb, "on": on, "as": name, "given": given}
        print(json.dumps(call), file=self._node.stdin, flush=True)
        return future

    def _read(self):
        for answer in map(json.loads, self._node.stdout):
            self._calls.pop(answer["id"]).set_result(answer["outcome"])
        for future in self._calls.values():
            future.set_exception(RuntimeError("Node has exited."))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._node.stdin.close()
        self._reader.join()
        self._node.stdout.close()
        assert self._node.wait() == 0
