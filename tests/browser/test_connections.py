import pytest
from playwright.sync_api import expect

from approvals.service.connections.opening import open_connection
from tests.browser.pages import assert_usable, press
from tests.connections.ssh_server import key_pair, ssh_server
from tests.fakes.upstream import FakeUpstream
from tests.policies import policy


@pytest.fixture
def server(serve):
    return serve(policy(connections=["shop", "later"]))


def test_an_admin_adds_checks_changes_and_removes_a_connection_and_never_sees_its_secret(server, page):
    with FakeUpstream() as shop, FakeUpstream() as elsewhere:
        page.goto("/admin")
        press(page, "Connections")
        expect(page.get_by_text("later does not exist yet")).to_be_visible()
        press(page, "Add a connection")
        page.get_by_label("Name").fill("Shop")
        page.get_by_label("Base URL").fill(f"{shop.url}/v1/")
        page.get_by_label("Signs in with").select_option("aws")
        page.get_by_label("AWS region").fill("left behind")
        page.get_by_label("Signs in with").select_option("header")
        expect(page.get_by_label("AWS region")).to_be_hidden()
        page.get_by_label("Header", exact=True).fill("X Key")
        page.get_by_label("Secret").fill("planted-first")
        press(page, "Add connection")
        expect(page.get_by_text("Header must be the name of a header")).to_be_visible()
        assert "planted" not in page.content()
        assert_usable(page)

        page.get_by_label("Header", exact=True).fill("X-Key")
        page.get_by_label("Secret").fill("planted-first")
        press(page, "Add connection", "Check")
        page.get_by_label("Path").fill("/balance")
        assert_usable(page)
        press(page, "Send the request")
        expect(page.get_by_text("/v1/balance answered 200")).to_be_visible()
        assert shop.received[-1].headers["x-key"] == "planted-first"

        press(page, "Change")
        page.get_by_label("Base URL").fill(elsewhere.url)
        press(page, "Save")
        expect(page.get_by_text("Secret must be given again")).to_be_visible()
        page.get_by_label("Secret").fill("planted-second")
        press(page, "Save", "Change")
        page.get_by_label("Environment").fill("Production")
        assert "planted" not in page.content()
        press(page, "Save", "Check", "Send the request")
        expect(page.get_by_text("answered 200")).to_be_visible()
        assert [each.headers["x-key"] for each in elsewhere.received] == ["planted-second"]
        assert server.service.read(open_connection, "shop").environment == "production"

    page.goto("/admin/connections")
    assert_usable(page)
    press(page, "shop", "Remove", "Yes, remove it")
    expect(page.get_by_text("No connections yet")).to_be_visible()


def test_a_refused_form_gives_no_private_key_back_and_a_check_finds_a_wrong_host_key(server, tabs, tmp_path):
    page = tabs.signed_in(server, screen="phone")
    with ssh_server(tmp_path) as sshd:
        page.goto("/admin/connections/-/new")
        press(page, "SSH")
        typed = {"Name": "new", "Address": sshd.address(), "Host key": "ssh-ed25519", "Private key": sshd.user.private}
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        press(page, "Add connection")
        expect(page.get_by_text("Host key must be the server's public key")).to_be_visible()
        assert "PRIVATE KEY" not in page.content()

        for host, button, found in (
            (key_pair(), "Add connection", "not the pinned one"),
            (sshd.host, "Save", "Signed in to"),
        ):
            page.get_by_label("Host key").fill(host.public)
            page.get_by_label("Private key").fill(sshd.user.private)
            press(page, button, "Check")
            expect(page.get_by_text(found)).to_be_visible()
            assert_usable(page)
            press(page, "Change")


def test_an_admin_adds_a_model_server_that_needs_no_secret(server, page):
    with FakeUpstream() as local:
        page.goto("/admin/connections")
        press(page, "Add a connection", "OpenAI")
        page.get_by_label("Name").fill("local")
        page.get_by_label("Base URL").fill(f"{local.url}/v1")
        page.get_by_label("Deployments").fill("chat = gpt-4o")
        assert_usable(page)
        press(page, "Add connection")
        expect(page.get_by_text("Secret is empty")).to_be_visible()
        page.get_by_label("Signs in with").select_option("none")
        press(page, "Add connection", "Change")
        page.get_by_label("Deployments").fill("chat = o3")
        press(page, "Save", "Check")
        for text in ("/v1/models answered 200", "chat=o3", "/gateway/local/v1"):
            expect(page.get_by_text(text)).to_be_visible()
