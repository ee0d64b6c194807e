"""The pages on operations, security and architecture say what the product does."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.cli.runner import Shell
from tests.docs_examples import ROOT, blocks
from tests.notifiers.receivers import Receiver
from tests.ops.probes import IN_PRODUCTION, METRICS, METRICS_TOKEN, get
from tests.web.visitor import signed_in

PAGE = "docs/operations.md"


def named(page, pattern):
    return set(re.findall(rf"`({pattern})`", (ROOT / page).read_text()))


def run_examples(page, server, **settings):
    signed_in(server)
    for line in "".join(blocks(page, "sh")).splitlines():
        variables, _, arguments = line.partition("#")[0].partition("approvals ")
        Shell.beside(server, **settings, **dict(one.split("=") for one in variables.split())).out(arguments)


def test_the_shell_examples_run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(PAGE, server)
    assert (tmp_path / "trial" / "secret.key").exists()


def test_the_security_examples_run(server):
    run_examples("docs/security.md", server, **IN_PRODUCTION)
    assert "secret.rotated" in Shell.beside(server).out("audit export")


def test_each_install_recipe_names_real_files_and_ends_with_an_invitation(tmp_path):
    """The other lines need root, and systemd or a container engine."""
    for number, recipe in enumerate(blocks(PAGE, "bash")):
        assert all((ROOT / path).exists() for path in re.findall(r"config/\S+|constraints\S+", recipe))
        shell = Shell(APPROVALS_DATA_DIR=str(tmp_path / str(number)))
        printed = [shell.out(line) for line in re.findall(r"approvals (users .+)", recipe)]
        assert "/apl_" in printed[-1]


def test_every_metric_is_listed(serve):
    with Receiver() as receiver:
        server = serve(settings=METRICS | receiver.settings)
        text = get(f"{server.url}/metrics", authorization=f"Bearer {METRICS_TOKEN}").data.decode()
    served = {family.name for family in text_string_to_metric_families(text)}
    assert {name.removesuffix("_total") for name in named(PAGE, r"approvals_\w+")} == served


def test_every_path_in_the_architecture_exists():
    paths = named("docs/architecture.md", r"[\w.]+/[\w./]*")
    assert "enforcer/decide.py" in paths
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "approvals" / path).exists()] == []
