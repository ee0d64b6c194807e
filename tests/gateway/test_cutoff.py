import asyncio

from approvals.relay.cutoff import cancellation


def test_a_cancel_that_came_before_the_watch_began_still_cuts_the_call_off(server, agent, person):
    run = agent.open()
    person.post(f"/v1/runs/{run['id']}/cancel")
    reason = asyncio.run(asyncio.wait_for(cancellation(server.service, run["id"])(), 30))
    assert reason.code == "cancelled"
