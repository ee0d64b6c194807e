from tests.cli.runner import Shell
from tests.docs_examples import blocks
from tests.fakes.upstream import FakeUpstream
from tests.http import Api

PAGE = "docs/connections.md"


def test_the_first_example_refunds_unasked_and_other_writes_ask(serve, monkeypatch, capsys):
    server = serve(blocks(PAGE, "toml")[0])
    monkeypatch.setenv("APPROVALS_URL", server.url)
    monkeypatch.setenv("APPROVALS_TOKEN", server.key)
    with FakeUpstream() as upstream:
        upstream.answer = lambda request: {"id": "re_1"}
        add, check = (line.removeprefix("approvals ") for line in blocks(PAGE, "sh")[0].splitlines())
        before, address, after = add.partition(" <")[0].partition("https://api.stripe.com")
        assert address
        Shell.beside(server).out(before + upstream.url + after, stdin="the-stripe-key\n")
        assert "answered 200" in Shell.beside(server).out(check)
        exec(blocks(PAGE, "python")[0], {})

        token = Api(server.url, server.key).open()["token"]
        with server.approver.answering(lambda card: False) as cards:
            assert Api(server.url, token).send("POST", "/connections/shop/v1/customers", {}).status == 402

    assert capsys.readouterr().out == "re_1\n"
    assert [card["reasons"] for card in cards] == [["production_write"]]
    assert [one.target for one in upstream.received] == ["/v1/balance", "/v1/refunds"]
