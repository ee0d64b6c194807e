import pytest
from sqlmodel import func, select

from approvals.store.tables.runs import Action, Run
from tests.bench.seed import seed
from tests.http import Api


@pytest.mark.both_databases
def test_the_seed_writes_what_it_was_asked_for_and_its_cards_can_be_answered(server, person):
    seeded = seed(server.service, runs=200, actions=2000, pending_cards=5, long_run=300)
    counts = server.service.read(
        lambda db: [db.execute(select(func.count(table.id))).scalar() for table in (Run, Action)]
    )
    assert counts == [200, 2000]
    assert person.run({"id": seeded.long_run_id})["used"]["actions"] in (299, 300)
    assert {card["id"] for card in server.approver.cards()} == set(seeded.pending_card_ids)
    card = person.post(f"/v1/cards/{seeded.pending_card_ids[0]}/approve")
    assert card["status"] == "approved"
    assert Api(server.url, seeded.key_token).open(task_id=card["asker"]["task_id"])["id"] == card["run_id"]
