"""Several servers with different files enforce one policy, and every version is kept."""

from contextlib import ExitStack

import pytest
from sqlmodel import update

from approvals.errors import SetupError
from approvals.server.assembly import Server
from approvals.service.maintenance.reload_policy import reload_policy
from approvals.store.tables.replays import PolicyVersion
from tests.cli.runner import Shell
from tests.http import Api
from tests.policies import policy
from tests.service.jobs import WRITE, gist, put_in_force
from tests.web.visitor import signed_in

LAX, STRICT = policy(), policy(write=[])
ALLOWS, ASKS = "allow", "ask new_destination"


class Fleet:
    """`first` starts with the lax policy."""

    def __init__(self, first, folder, stack):
        self.first, self.running, self._folder, self._stack = first, {"first": first}, folder, stack

    def start(self, name, text, **settings):
        (path := self._folder / f"{name}.toml").write_text(text)
        environ = self.first.environ | {"APPROVALS_POLICY": str(path)} | settings
        own = self._stack.enter_context(ExitStack())
        server = own.enter_context(Server(environ, port=0, clock=self.first.clock, scheduler=False))
        server.stop, server.policy_path, self.running[name] = own.close, path, server
        return server

    def stop(self, name):
        self.running.pop(name).stop()

    def pass_time(self, seconds, heard=None):
        for _ in range(seconds // 5):
            self.first.clock.advance(5)
            for name in heard or self.running:
                reload_policy(self.running[name].service)

    def answers(self):
        agents = [Api(server.url, self.first.key) for server in self.running.values()]
        return {gist(agent.ask(agent.open(), "pay", **WRITE)) for agent in agents}


@pytest.fixture
def fleet(serve, postgres_url, tmp_path):
    first = serve(LAX, settings={"APPROVALS_DATABASE_URL": postgres_url})
    with ExitStack() as stack:
        yield Fleet(first, tmp_path, stack)
    first.stop()


def test_a_rolling_restart_and_its_rollback_never_give_two_answers(fleet):
    with pytest.raises(SetupError):
        fleet.start("broken", STRICT, APPROVALS_WEBHOOK_URL="nonsense")
    assert fleet.answers() == {ALLOWS}
    fleet.start("new", STRICT)
    assert fleet.answers() == {ASKS}

    fleet.start("stale", LAX)
    fleet.pass_time(60)
    assert fleet.answers() == {ASKS}
    assert signed_in(fleet.first).text("/admin/policy").count("has an older file") == 2

    fleet.stop("new")
    fleet.pass_time(25)
    assert fleet.answers() == {ASKS}
    fleet.pass_time(5)
    assert fleet.answers() == {ALLOWS}

    fleet.start("new", STRICT)
    assert fleet.answers() == {ASKS}
    for name in list(fleet.running):
        fleet.stop(name)
    fleet.start("alone", LAX)
    assert fleet.answers() == {ALLOWS}


def test_an_edit_on_any_server_holds_on_all_and_an_outage_does_not_undo_it(fleet):
    other = fleet.start("other", LAX)
    put_in_force(other, STRICT)
    assert fleet.answers() == {ASKS}

    fleet.first.clock.advance(3600)
    fleet.pass_time(25, heard=["first"])
    assert fleet.answers() == {ASKS}
    fleet.pass_time(10, heard=["first"])
    assert fleet.answers() == {ALLOWS}

    put_in_force(fleet.first, STRICT)
    put_in_force(other, LAX)
    assert fleet.answers() == {ALLOWS}


def test_a_server_that_cannot_read_the_policy_in_force_decides_nothing(fleet):
    newer = fleet.start("newer", STRICT)
    newer.service.write(lambda tx: tx.execute(update(PolicyVersion).values(text="from_a_later_release = 1")))
    refused = Api(fleet.first.url, fleet.first.key).send("POST", "/v1/runs", {})
    assert (refused.status, refused.json()["code"]) == (503, "policy_unreadable")
    fleet.stop("newer")
    fleet.pass_time(35)
    assert fleet.answers() == {ALLOWS}


def test_every_version_is_kept_with_its_server_and_its_text(server):
    put_in_force(server, edited := policy("# <b>tighter</b>", max_actions=7))
    server.stop()
    server.policy_path.write_text(LAX)
    server.start()

    shell = Shell.beside(server)
    now, before, first = shell.json("policy history")
    assert (now["version"], now["why"]) == (first["version"], "A server started with it")
    assert (before["why"], before["path"]) == ("Its file was edited", str(server.policy_path))
    assert before["server"].endswith(f":{server.port}")
    assert shell.out("policy history", before["version"]) == edited
    assert "No policy of that version" in shell.error("policy history nothing")
    admin = signed_in(server)
    assert f"{now['version']} In force" in admin.text("/admin/policy/versions")
    assert "# <b>tighter</b>" in admin.text(f"/admin/policy/versions?version={before['version']}")
    assert admin.get("/admin/policy/versions?version=nothing").status_code == 404
