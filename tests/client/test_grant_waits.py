import pytest

from approvals import RunStopped
from tests.docs_examples import blocks
from tests.http import Api


def cancel(server, run_id):
    return Api(server.url, server.approver.token).post(f"/v1/runs/{run_id}/cancel")


def test_the_manuals_loop_ends_when_a_person_cancels(server, monkeypatch):
    monkeypatch.setenv("APPROVALS_URL", server.url)
    monkeypatch.setenv("APPROVALS_TOKEN", server.key)
    (loop,) = [example for example in blocks("docs/client.md", "python") if "wait_for_grant" in example]
    names = {"submit_export": lambda: cancel(server, names["run"].id)["id"]}
    with pytest.raises(RunStopped, match="no grant is on offer") as stop:
        exec(loop.replace("export-2027-01", "export-2027-02"), names)
    assert stop.value.reason == "cancelled"
