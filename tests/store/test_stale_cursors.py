"""A refusal's traceback keeps its transaction alive, to be freed later on any thread. That must harm nothing."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlmodel import select

from approvals.errors import Unavailable
from approvals.store.tables.installation import Fact


def test_freeing_a_finished_transaction_does_not_disturb_the_one_being_written(server):
    def add_facts(tx, batch):
        for number in range(50):
            tx.add(Fact, id=f"{batch}/{number}", value="written")
        return tx

    def write_and_free(batch):
        server.service.write(add_facts, batch)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_and_free, range(600)))
    assert server.service.read(lambda db: len(db.all(select(Fact).where(Fact.value == "written")))) == 600 * 50


def test_a_write_that_meets_an_outage_gives_up_its_lock_while_its_error_is_still_held(server, agent):
    def fail_halfway(tx):
        tx.add(Fact, id="half", value="")
        tx.flush()
        raise sqlite3.OperationalError("disk I/O error")

    with pytest.raises(Unavailable) as held:
        server.service.write(fail_halfway)
    assert agent.open()["status"] == "running"
    assert held.value.code == "database_unavailable"
