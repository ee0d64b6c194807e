import os
import random

import pytest

from approvals import ApiError, Denied, Pending
from approvals.adapters.links import find_links
from approvals.values.links import spellings
from tests.cli.hook_host import QuickHost
from tests.http import Api
from tests.policies import policy

RULES = """
[[profiles.default.tools]]
match = ["Edit", "Write"]
where = { file_path = "*/.hooks/*" }
ask = true

[[profiles.default.tools]]
match = "Write"
where = { file_path = "*/drafts/*" }
waive = ["new_destination"]
"""
# The scope is `work/project`. Both of those names are links, and the project really is `disk/store/project`.
LINKS = {
    "work": "disk/work",
    "disk/work/project": "../store/project",
    "project/.env": "/srv/vault/settings",
    "project/settings": ".env",
    "project/.aws": "/srv/vault/cloud",
    "project/keys": "/srv/.aws",
    "project/cfg": ".hooks",
    "project/.hooks": "dotfiles",
    "project/out": "/srv/site",
    "project/drafts": "/srv/site",
    "project/lib": "src",
    "project/loop": "loop",
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "disk/work").mkdir(parents=True)
    (tmp_path / "disk/store/project").mkdir(parents=True)
    for link, target in LINKS.items():
        (tmp_path / link.replace("project/", "disk/store/project/")).symlink_to(target)
    return tmp_path


@pytest.fixture
def server(serve, root):
    blocked = ["/*/.env", "/*/.aws", f"{root}/work/project/private"]
    return serve(policy(RULES, write=[f"{root}/work/project"], blocked=blocked, max_pending_cards=50, max_denials=50))


@pytest.fixture(params=["work/project", "disk/store/project"])
def host(server, root, monkeypatch, request):
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))
    monkeypatch.setenv("HOME", str(root / "work/project"))
    return QuickHost(server.url, server.key, root / request.param)


def gets(host, tool, **arguments):
    try:
        host.use(tool, **arguments)
    except Denied as denial:
        return denial.reason
    except Pending as pending:
        # An open card about a place would hold the next action there.
        Api(host.url, host.token).post(f"/v1/actions/{pending.action_id}/withdraw")
        return " ".join(pending.card["reasons"])
    return "allow"


WRITES = {
    "src/a.py": "allow",
    "lib/a.py": "allow",
    "loop/a.py": "allow",
    ".env": "blocked",
    "settings": "blocked",
    "~/.aws/config": "blocked",
    "keys/config": "blocked",
    "private/a": "blocked",
    "cfg/check.sh": "policy_rule",
    ".hooks/check.sh": "policy_rule",
    "out/index.html": "new_destination",
    "out/../a.py": "new_destination",
    "drafts/a.md": "new_destination",
    "../a.py": "new_destination",
}


def test_a_path_is_judged_as_typed_and_with_links_followed(host):
    assert {path: gets(host, "Write", file_path=path) for path in WRITES} == WRITES
    absolute = {f"{host.home}/{path}": answer for path, answer in WRITES.items() if not path.startswith("~")}
    assert {path: gets(host, "Write", file_path=path, content="") for path in absolute} == absolute
    assert gets(host, "Read", file_path="settings") == gets(host, "Glob", pattern="keys/*") == "blocked"


COMMANDS = {
    "echo x > lib/a.py 2> /dev/stderr": "allow",
    "touch src/a.py && rm -rf build": "allow",
    "rm out": "allow",
    "rm out/index.html": "new_destination",
    "rm a.py; cat settings": "blocked",
    "ln -sfn /srv/site lib": "allow",
    "cat settings": "blocked",
    "cat 'keys'/config": "blocked",
    'head "$HOME/keys/config"': "blocked",
    "cd src && cat ../settings": "blocked",
    "echo x>out/index.html": "new_destination",
    "cp src/a.py out": "new_destination",
}


def test_so_are_the_paths_in_a_shell_command(host):
    assert {command: gets(host, "Bash", command=command) for command in COMMANDS} == COMMANDS


def test_a_card_shows_the_link_and_approves_only_where_it_leads(host, server, root):
    with pytest.raises(Pending):
        host.use("Write", file_path="out/index.html")
    action = server.approver.approve()["action"]
    link = root / "disk/store/project/out"
    assert (action["destination"], action["links"][str(link)]) == ("/srv/site/index.html", "/srv/site")
    assert gets(host, "Write", file_path="out/index.html") == "allow"
    link.unlink()
    link.symlink_to("/srv/other")
    assert gets(host, "Write", file_path="out/index.html") == "new_destination"


@pytest.mark.parametrize("links", [{"relative": "a"}, {"/a": ""}, {"/a": "b" * 20_000}])
def test_links_that_make_no_sense_are_refused(server, links):
    with pytest.raises(ApiError, match="links"):
        server.client().run().ask("look", links=links)


@pytest.mark.parametrize("seed", range(10))
def test_the_reported_links_lead_where_the_system_does(tmp_path, seed):
    chance, names = random.Random(seed), ["a", "b", "c", "d"]

    def some_path():
        return "/".join(chance.choices([*names, "..", "."], k=chance.randint(1, 4)))

    top = tmp_path / "1/2/3/4"
    for folder in ("a/a", "a/b", "b/a"):
        (top / folder).mkdir(parents=True)
    for link in ("c", "d", "a/c", "b/d", "a/a/c"):
        (top / link).symlink_to(chance.choice(["", f"{top}/"]) + some_path())
    paths = [path for _ in range(200) if os.access(path := f"{top}/{some_path()}", os.F_OK)]
    assert [spellings(path, find_links([path], ()).get)[-1] for path in paths] == list(map(os.path.realpath, paths))
