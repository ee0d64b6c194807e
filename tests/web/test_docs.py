import shlex

from tests.commands import approvals
from tests.docs_examples import blocks
from tests.http import Api
from tests.web.visitor import Visitor


def test_the_commands_invite_a_person_and_give_her_a_key_whose_token_is_replaced_with_an_overlap(server, tmp_path):
    def run(line):
        done = approvals(*shlex.split(line)[1:], home=tmp_path, APPROVALS_PUBLIC_URL=server.url, **server.environ)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    lines = "".join(blocks("docs/team.md", "sh")).splitlines()
    _, invitation, old_token, new_token = (run(line) for line in lines if line.startswith("approvals "))
    dana = Visitor(server)
    dana.post(invitation, password="a long enough password")
    assert "Email dana@example.com Role Approver Groups platform" in dana.text("/account")
    assert [Api(server.url, token).open()["owner"] for token in (old_token, new_token)] == ["dana@example.com"] * 2


def test_the_addresses_of_runs_load_on_the_page_and_in_the_api(agent, admin):
    for address in blocks("docs/insights.md", "text")[0].split():
        assert admin.get(address).status_code == 200
        # Unlike the page, the API refuses a filter that it does not know.
        assert agent.send("GET", f"/v1{address}").status == 200
    assert agent.send("GET", "/v1/runs?staus=needs_grant").status == 422
