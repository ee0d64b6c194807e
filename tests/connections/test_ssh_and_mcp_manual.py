"""The manual's commands for SSH and MCP, as they are written, but for their addresses."""

import subprocess
import sys

from tests.commands import clean_environment
from tests.connections.help_desk import DESK_KEY, help_desk
from tests.connections.test_http_manual import PAGE
from tests.docs_examples import blocks
from tests.policies import policy


def test_the_examples_work_and_ask_nobody(serve, sshd, tmp_path):
    server = serve(policy(connections=["web1"]))
    for name, text in {
        "host_key.pub": sshd.host.public,
        "id_ed25519": sshd.user.private,
        "desk-token.txt": DESK_KEY,
    }.items():
        (tmp_path / name).write_text(text)
    variables = server.environ | {"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.key}
    with help_desk() as desk:
        script = "\n".join(block for block in blocks(PAGE, "sh") if "web1" in block or "desk" in block)
        script = script.replace("deploy@web1.example.com", sshd.address()).replace("https://desk.example.com", desk.url)
        done = subprocess.run(
            ["bash", "-ec", f'approvals() {{ "{sys.executable}" -m approvals "$@"; }}\n{script}'],
            env=clean_environment(tmp_path, **variables),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("Signed in to", "Filesystem", "offers 5 tools"))
