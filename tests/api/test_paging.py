import pytest

from tests.service.jobs import RISKY


def pages(api, path):
    page = api.get(path)
    yield [item["id"] for item in page["items"]]
    while page["next_cursor"]:
        page = api.get(f"{path}&cursor={page['next_cursor']}")
        yield [item["id"] for item in page["items"]]


def test_runs_come_newest_first_and_none_is_lost_between_two_pages(start):
    job = start()
    tied = [job.run["id"], *(job.agent.open()["id"] for _ in range(3))]
    job.server.clock.advance(1)
    newest = job.agent.open(limits={"max_time": 0})["id"]
    tied.sort(reverse=True)

    assert list(pages(job.agent, "/v1/runs?limit=2")) == [[newest, tied[0]], tied[1:3], tied[3:]]
    assert list(pages(job.agent, "/v1/runs?status=Stopped")) == [[newest]]
    assert list(pages(job.agent, "/v1/runs?task_id=task&status=")) == [[job.run["id"]]]


def test_actions_come_in_order(start):
    job = start()
    asked = [job.ask()["action_id"] for _ in range(4)]

    assert list(pages(job.agent, f"{job.path}/actions?limit=2")) == [asked[:2], asked[2:]]


def test_pending_cards_come_soonest_to_expire_first(start):
    late, soon = (start(max_time=seconds).ask(**RISKY)["card"]["id"] for seconds in (500, 400))
    listed = [card for page in pages(start().person, "/v1/cards?status=pending&limit=1") for card in page]

    assert listed.index(soon) < listed.index(late)


@pytest.mark.parametrize("status", ["pending", ""])
def test_a_page_of_large_cards_is_cut_short_and_the_next_one_goes_on(start, status):
    job = start()
    cards = {job.ask(name, arguments=" " * 1_500_000, **RISKY)["card"]["id"] for name in "abc"}
    first, second = pages(job.person, f"/v1/cards?status={status}&run_id={job.run['id']}")

    assert (len(first), {*first, *second}) == (2, cards)
