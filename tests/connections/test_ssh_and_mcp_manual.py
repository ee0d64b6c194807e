"""The manual's commands for SSH and MCP, with local servers' addresses and files in place of its own."""

from tests.cli.runner import Shell
from tests.connections.help_desk import DESK_KEY, help_desk
from tests.connections.test_http_manual import PAGE
from tests.docs_examples import blocks
from tests.policies import policy


def test_the_examples_work_and_ask_nobody(serve, sshd):
    server, said = serve(policy(connections=["web1"])), ""
    shell = Shell.beside(server, APPROVALS_TOKEN=server.key)
    files = {"id_ed25519": sshd.user.private, "desk-token.txt": DESK_KEY}
    script = "\n".join(block.strip() for block in blocks(PAGE, "sh") if "web1" in block or "desk" in block)
    with help_desk() as desk:
        local = {
            "deploy@web1.example.com": sshd.address(),
            "$(cat host_key.pub)": sshd.host.public,
            "https://desk.example.com": desk.url,
            "approvals ssh": "ssh --wait 0",
            "approvals ": "",
        }
        for written, instead in local.items():
            script = script.replace(written, instead)
        for line in script.splitlines():
            command, _, file = line.partition(" < ")
            said += shell.out(command, stdin=files.get(file))

    assert all(words in said for words in ("Signed in to", "Filesystem", "offers 5 tools"))
