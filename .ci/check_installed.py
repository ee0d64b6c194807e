"""Checks the installed product with nothing but its own dependencies.

Its arguments are the checkout, and then the command lines of further agents that must get through the main job.
"""

import importlib.metadata
import os
import re
import shlex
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


def check_main_job(home, agents):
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
            settings = {"APPROVALS_URL": url, "APPROVALS_TOKEN": run("keys", "create", "agent")}
            for agent in [[sys.executable, Path(__file__).with_name("main_job.py")], *map(shlex.split, agents)]:
                with subprocess.Popen(agent, env={"HOME": home, **settings}, stdout=subprocess.PIPE, text=True) as job:
                    try:
                        card_url = next_link(job.stdout)
                        check_page(browser, url, card_url, "create_build")
                        answer = run("cards", "approve", card_url.rpartition("/")[2])
                        assert answer == f"Approved by {ADMIN} through the API.", answer
                        run_id = job.communicate(timeout=60)[0].strip()
                    finally:
                        job.kill()
                assert job.returncode == 0, agent
                check_page(browser, url, f"{url}/runs/{run_id}", "$19.00")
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
        check_main_job(scratch, sys.argv[2:])
