import pytest

from approvals import Unsettled
from tests.client.faulty_proxy import hang_up

WRITE = {"effect": "write", "destination": "builds.example.com", "max_cost_usd": "2"}


def test_a_cost_that_is_not_a_number_is_refused(connect):
    with pytest.raises(Unsettled, match="cost_usd"):
        connect().run().ask("build", **WRITE).settle(cost_usd=float("nan"))


def test_an_outage_never_replaces_the_callers_own_error(connect, proxy, caplog):
    proxy.always("settle", hang_up)
    proxy.always("finish", hang_up)
    with pytest.raises(KeyError) as error, connect(proxy, persist_for=0).run() as run, run.action("build", **WRITE):
        raise KeyError
    assert "not recorded" in error.value.__notes__[0]
    assert f"Could not finish {run.id}" in caplog.text


def test_an_outage_never_loses_a_helpers_result(connect, proxy):
    proxy.always("settle", hang_up)
    with pytest.raises(Unsettled) as unsettled:
        connect(proxy, persist_for=0).run().retry("build", lambda action: "built", **WRITE)
    assert (unsettled.value.result, len(proxy.requests("actions"))) == ("built", 1)
