"""Adding connections, and keeping their secrets."""

import json

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from approvals.clock import frozen_clock
from approvals.errors import Refusal
from approvals.service.connections import manage
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.opening import open_connection
from approvals.service.connections.secret_text import read_secret
from approvals.service.inputs import parse
from approvals.store.tables.connections import Connection
from approvals.testing import TestServer
from tests.cli.runner import Shell
from tests.http import Api
from tests.policies import policy

KEY = "k3y-Of/the+shop=="
_PAIR = Ed25519PrivateKey.generate()
PRIVATE = _PAIR.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()).decode()
PUBLIC = _PAIR.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()


@pytest.fixture(scope="module")
def server():
    with TestServer(policy(connections=["shop", "later"]), clock=frozen_clock(), scheduler=False) as server:
        yield server


def test_the_commands_keep_all_three_kinds_and_show_no_secret(server):
    shell = Shell.beside(server)
    said = shell.out("connections add Shop --url API.shop.example/v1/ --environment Production", stdin="first-key\n")
    said += shell.out("connections add web1 --ssh deploy@web1.example:22 --host-key", f"web1 {PUBLIC} x", stdin=PRIVATE)
    said += shell.out("connections add desk --mcp https://desk.example/mcp/ --auth header:X-Key", stdin=KEY)
    said += shell.out("connections set-secret shop", stdin=KEY)

    assert [[*row.values()][:6] for row in shell.json("connections list")] == [
        ["desk", "mcp", "https://desk.example/mcp/", "header:x-key", None, []],
        ["shop", "http", "https://api.shop.example/v1", "bearer", "production", ["default"]],
        ["web1", "ssh", "ssh://deploy@web1.example", "key", None, []],
    ]
    assert [server.service.read(open_connection, name).secret for name in ("shop", "web1")] == [KEY, PRIVATE]
    assert server.service.read(open_connection, "web1").target.options == {"host_key": PUBLIC}
    assert "later does not exist yet" in shell.run("connections list").stderr
    assert "already a connection" in shell.error("connections add shop --url other.example", stdin=KEY)
    refused = shell.run("connections add other --url other.example", KEY)
    assert "never an argument" in refused.stderr

    said += refused.output + shell.out("connections remove desk") + shell.out("audit export")
    assert "no connection named desk" in shell.error("connections remove desk")
    assert all(f"connection.{kind}" in said for kind in ("added", "secret_replaced", "removed"))
    stored = b"".join(path.read_bytes() for path in server.service.context.settings.data_dir.glob("*.db*"))
    assert b"api.shop.example" in stored
    assert KEY not in said and KEY.encode() not in stored


@pytest.mark.both_databases
def test_a_secret_opens_only_for_its_own_address_and_only_admins_manage_it(serve):
    server = serve()
    service, new = server.service, parse(NewConnection, {"name": "shop", "url": "shop.example"})
    with pytest.raises(Refusal, match="Only an admin"):
        service.write(manage.add_connection, server.add_person("ann@example.com").person, new, KEY)
    admin = server.approver.person
    service.write(manage.add_connection, admin, new, KEY)
    assert KEY not in repr(service.read(open_connection, "shop"))

    def move(tx):
        row = tx.require_for_update(Connection, "shop")
        row.target = replace(row.target, address="https://other.example")

    service.write(move)
    with pytest.raises(Refusal, match="not given for its present address"):
        service.read(open_connection, "shop")


def test_an_agent_cannot_say_that_it_uses_a_connection(server):
    agent = Api(server.url, server.key)
    refusal = agent.refused(f"/v1/runs/{agent.open()['id']}/actions", name="x", connection={"name": "shop"})
    assert refusal["fields"] == {"connection": "is not a known field"}


def test_a_secret_is_read_as_people_paste_or_save_it():
    one = [f" {KEY}\r\n\r\n", f"\ufeff{KEY}\u200b", f"{KEY}\r\n".encode("utf-16"), f'"{KEY}"', f"“{KEY}”"]
    one += [f"Bearer {KEY}", f"Authorization: Bearer {KEY}", f"# shop\nexport SHOP_KEY='{KEY}'", f"SHOP_KEY={KEY}"]
    assert {read_secret("bearer", given) for given in one} == {KEY}
    assert [read_secret("bearer", given) for given in ("QUJD==", "AB_CD=")] == ["QUJD==", "AB_CD="]
    assert read_secret("header:authorization", "Authorization: Token token=abc\n") == "Token token=abc"
    assert [read_secret("basic", given) for given in ("ann:pa:ss é\n", "sk_1:")] == ["ann\npa:ss é", "sk_1\n"]
    assert read_secret("oauth2", json.dumps({"web": {"client_id": "a:b", "client_secret": KEY}})) == f"a:b\n{KEY}"
    pairs = [
        f"AKID:{KEY}",
        f"[default]\naws_access_key_id = AKID\naws_secret_access_key = {KEY}\nregion = eu-west-1",
        f'export AWS_ACCESS_KEY_ID="AKID"\nexport AWS_SECRET_ACCESS_KEY="{KEY}"',
        f"\ufeffAccess key ID,Secret access key\r\nAKID,{KEY}\r\n",
        json.dumps({"AccessKey": {"AccessKeyId": "AKID", "SecretAccessKey": KEY}}, indent=2),
    ]
    assert {read_secret("aws", given) for given in pairs} == {f"AKID\n{KEY}"}
    indented = "".join(f"    {line}\n" for line in PRIVATE.splitlines())
    keys = [PRIVATE.strip(), PRIVATE.replace("\n", "\r\n"), json.dumps(PRIVATE), indented]
    assert {read_secret("key", given).strip() for given in keys} == {PRIVATE.strip()}


def test_a_wrong_secret_or_address_gets_a_message_that_quotes_no_secret():
    locked = _PAIR.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.BestAvailableEncryption(b"x"))
    for auth, given, says in [
        ("bearer", " \n", "is empty"),
        ("bearer", f"{KEY}\n{KEY}", "one line"),
        ("bearer", f"my {KEY}", "the key alone"),
        ("bearer", b"\xff\x00", "must be text"),
        ("bearer", KEY * 1000, "16 KiB"),
        ("basic", KEY, "USER:PASSWORD"),
        ("aws", f"aws_access_key_id=A\naws_secret_access_key={KEY}\n" * 2, "several"),
        ("key", PUBLIC, "not the .pub file"),
        ("key", locked, "no passphrase"),
    ]:
        with pytest.raises(Refusal, match=says) as refused:
            read_secret(auth, given)
        assert KEY not in str(refused.value)
    for fields, says in [
        ({"url": "http://shop.example"}, "https://"),
        ({"url": f"https://ann:{KEY[:3]}@shop.example"}, "no user"),
        ({"url": "shop.example?key=1"}, "no query"),
        ({"url": "shop.example/v1/../v2"}, "plain path"),
        ({"url": "shop.example", "name": "a__b"}, "single dashes"),
        ({"url": "shop.example", "auth": "header:Host"}, "header:NAME"),
        ({"url": "shop.example", "auth": "oauth2"}, "token_url is required"),
        ({"url": "shop.example", "aws_region": "eu-west-1"}, "only to auth aws"),
        ({"url": "shop.example", "mcp": "shop.example"}, "exactly one"),
        ({"ssh": "web1.example", "host_key": PUBLIC}, "USER@HOST"),
        ({"ssh": "a@web1.example"}, "host_key is required"),
        ({"ssh": "a@web1.example", "host_key": "SHA256:abc"}, "public key"),
    ]:
        with pytest.raises(Refusal, match=says):
            parse(NewConnection, {"name": "shop"} | fields)
