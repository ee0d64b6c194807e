"""Checks the installed package with nothing but its own dependencies. Its argument is the checkout."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import requests

import approvals
from approvals.cli import main

COMMAND = Path(sys.executable).with_name("approvals")
ADMIN = "admin@example.com"


def check_files(checkout):
    package = Path(approvals.__file__).parent
    assert checkout not in package.parents, "this is the checkout, not an install"
    tops = {file.parts[0] for file in importlib.metadata.files("agent-budget-approvals")}
    assert {top for top in tops if top != ".." and not top.endswith(".dist-info")} == {"approvals"}, tops
    listing = ["git", "-C", checkout, "ls-files", "approvals", "notifiers", "templates", "config"]
    names = set(subprocess.check_output(listing, text=True).splitlines()) - {"approvals/notifiers.py"}
    missing = [name for name in names if not (package / name.removeprefix("approvals/")).is_file()]
    assert not missing, f"not installed: {missing}"


def check_every_command_loads():
    context = click.Context(main)
    for name in main.list_commands(context):
        assert main.get_command(context, name).get_help(context)


def check_main_job(home):
    environment = {"HOME": home, "APPROVALS_DATA_DIR": f"{home}/data", "PATH": os.defpath}

    def run(*arguments):
        return subprocess.check_output([COMMAND, *arguments], env=environment, text=True, timeout=120).strip()

    with subprocess.Popen(
        [COMMAND, "serve", "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url, setup_link = (next_link(server.stdout) for _ in range(2))
            browser = create_admin(setup_link)
            environment |= {"APPROVALS_URL": url, "APPROVALS_USER_TOKEN": run("users", "token", ADMIN)}
            cards = []

            def approve(card):
                check_page(browser, url, card["url"], "create_build")
                cards.append(run("cards", "approve", card["id"]))

            client = approvals.Client(url, run("keys", "create", "agent"), on_pending=approve)
            with client.run() as job, job.action("create_build", effect="read", max_cost_usd="20", wait=60) as action:
                action.settle(cost_usd="19")
            assert cards == [f"Approved by {ADMIN} through the API."], cards
            check_page(browser, url, f"{url}/runs/{job.id}", "$19.00")
        finally:
            server.terminate()
    assert server.returncode == 0


def next_link(lines):
    return next(found[0] for line in lines if (found := re.search(r"http://\S+", line)))


def create_admin(setup_link):
    browser = requests.Session()
    browser.trust_env = False
    csrf_token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', browser.get(setup_link, timeout=60).text)[1]
    form = {"csrf_token": csrf_token, "email": ADMIN, "password": "a long enough passphrase"}
    browser.post(setup_link, form, timeout=60).raise_for_status()
    return browser


def check_page(browser, url, page_url, words):
    page = browser.get(page_url, timeout=60).text
    assert words in page, page
    static_files = re.findall(r'"(/static/[^"]+)"', page)
    assert any(".css" in path for path in static_files), page
    for path in static_files:
        browser.get(url + path, timeout=60).raise_for_status()


if __name__ == "__main__":
    check_files(Path(sys.argv[1]))
    check_every_command_loads()
    with tempfile.TemporaryDirectory() as scratch:
        check_main_job(scratch)
