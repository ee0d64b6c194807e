"""A small log with something of everything in it, and the ways in which someone might doctor one."""

import base64
import hashlib
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
from click.testing import CliRunner

from approvals.audit.files import json_lines, read_checkpoints, read_export
from approvals.audit.verify import verify
from approvals.cli import main
from approvals.service.auditing.checkpoint import make_checkpoint
from approvals.service.auditing.export import export_records
from approvals.service.auditing.rows import all_checkpoints, latest_checkpoint
from tests.http import Api

BUILD = {"effect": "write", "destination": "builds.example.com", "max_cost_usd": "8.50"}


def work(server, runs=3):
    """The ids of that many finished runs, in order, with seven events each."""
    agent, run_ids = Api(server.url, server.key), []
    for _ in range(runs):
        server.clock.advance(1)
        run = agent.open()
        agent.settle(agent.ask(run, "größe_数据_🙂", max_cost_usd="0.10"), cost_usd="0.000000001")
        server.approver.deny(agent.ask(run, "deploy", effect="write", destination="prod.example.com")["card"], "Non")
        agent.ask(run, "deploy", effect="write", destination="prod.example.com")
        agent.post(f"/v1/runs/{run['id']}/finish")
        run_ids.append(run["id"])
    return run_ids


def exported(server, **options):
    return server.service.read(lambda db: _as_json(export_records(db, **options)))


def checkpoint(server, *, brief=False):
    make_checkpoint(server.service)
    return server.service.read(lambda db: _as_json([latest_checkpoint(db)] if brief else all_checkpoints(db)))


def _as_json(records):
    return [json.loads(line) for piece in json_lines(records) for line in piece.splitlines()]


def text_of(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def kept(lines):
    return read_checkpoints(io.StringIO(text_of(lines))) if lines else ()


def flaws(lines, public_key=None, against=()):
    return verify(read_export(io.StringIO(text_of(lines))), public_key, kept(against)).flaws


def index_of(lines, chain, number=None):
    """Of an event, or with no number of the chain's head."""
    return next(index for index, line in enumerate(lines) if (line.get("chain"), line.get("number")) == (chain, number))


def rehash(lines, chain):
    """Makes a chain add up again, as the manual says that it is hashed."""
    events, previous = [line for line in lines if line["type"] == "event" and line["chain"] == chain], b""
    for number, event in enumerate(events, 1):
        label = f"{chain}\n{number}\n{event['at_ms']}\n{event['kind']}\n".encode()
        previous = hashlib.sha256(previous + label + base64.b64decode(event["sealed"])).digest()
        event.update(number=number, hash=base64.b64encode(previous).decode())
    lines[index_of(lines, chain)].update(events=len(events), hash=events[-1]["hash"])
    return events


def sql(server, statement, *values):
    """As someone who has got at the database, and not at the secret."""
    if url := server.environ.get("APPROVALS_DATABASE_URL"):
        with psycopg.connect(url.replace("+psycopg", "")) as connection:
            connection.execute(statement.replace("?", "%s"), values)
    else:
        with closing(sqlite3.connect(f"{server.environ['APPROVALS_DATA_DIR']}/approvals.db")) as connection, connection:
            connection.execute(statement, values)


def store_chain(server, chain, events):
    sql(server, "DELETE FROM events WHERE chain = ?", chain)
    for event in events:
        sealed, head = base64.b64decode(event["sealed"]), base64.b64decode(event["hash"])
        row = (chain, event["number"], event["at_ms"], event["kind"], sealed, head)
        sql(server, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", *row)
    sql(server, "UPDATE runs SET event_count = ?, last_event_hash = ? WHERE id = ?", len(events), head, chain)


def audit(environ, *arguments, stdin=None):
    return CliRunner().invoke(main, ["audit", *map(str, arguments)], stdin, environ, catch_exceptions=False)


def by_the_reference_verifier(export, key):
    program = Path(__file__).with_name("reference_verifier.py")
    return subprocess.check_output([sys.executable, program, export, key], text=True)
