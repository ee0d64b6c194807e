"""A lifelike installation: cards of several kinds, and runs in every state."""

from types import SimpleNamespace

from tests.http import Api
from tests.policies import policy

POLICY = policy(
    """
[profiles.release]
max_actions = 120
max_model_calls = 60
max_side_effects = 10
max_time = "45m"
max_cost_usd = "12.00"
write = ["*.example.com"]
approvers = ["platform"]
viewers = "*"
quorum = { production_write = 2 }
escalate_to = ["on-call"]
escalate_after = "20m"

[profiles.trial]
max_actions = 40
max_time = "2h"
max_cost_usd = "1.00"
shadow = true
"""
)

BUILD = {"effect": "write", "destination": "builds.example.com", "max_cost_usd": "8.50"}
EMAIL = {"effect": "message", "destination": "mail.example.com", "recipients": ["dana@northwind.test"]}
DEPLOY = {"effect": "write", "destination": "deploy.prod.example.com", "method": "POST", "credential": "deploy-bot"}


def add_sample_data(server):
    """Needs a server on POLICY with a frozen clock."""
    support = Api(server.url, server.add_key("support-agent", ["default", "trial"]))
    release = Api(server.url, server.add_key("release-agent", ["release"]))
    expired, stopped = _run_out_of_time(server, support)
    _answered_cards(server, support)
    shadow = support.open(profile="trial", task_id="triage-88", purpose="Triage the weekend's tickets")
    support.settle(support.ask(shadow, "summarise_thread", max_cost_usd="2.40"), cost_usd="1.90")
    running, over_budget = _over_budget(server, release)

    deploy = release.open(profile="release", task_id="hotfix-312", purpose="Ship the checkout hotfix")
    quorum = release.ask(deploy, "deploy_service", arguments={"service": "checkout", "replicas": 6}, **DEPLOY)["card"]
    server.add_person("priya@example.com", groups=["platform"]).approve(quorum)
    ticket = support.open(task_id="ticket-5521", purpose="Answer a billing question")
    letter = {"subject": "Your March invoice", "body": "Hello Dana,\n\nThe corrected invoice is attached.\n\nSupport"}
    message = support.ask(ticket, "send_email", arguments=letter, justification="Dana asked for it.", **EMAIL)["card"]
    server.advance(95)
    return SimpleNamespace(
        over_budget=over_budget,
        message=message,
        quorum=quorum,
        expired=expired,
        running=running,
        stopped=stopped,
        shadow=shadow,
    )


def _run_out_of_time(server, agent):
    run = agent.open(task_id="invoice-1042", purpose="Chase an unpaid invoice", tags={"tenant": "northwind"})
    agent.settle(agent.ask(run, "look_up_customer", destination="crm.example.com"))
    server.advance(14)
    export = agent.ask(run, "export_ledger", effect="write", destination="books.example.com", max_cost_usd="3.00")
    agent.settle(export, cost_usd="2.75", reference="exp-7731")
    server.advance(41)
    fee = agent.ask(run, "add_late_fee", effect="write", destination="billing.example.com", max_cost_usd="0.40")
    agent.settle(fee, "unknown")
    card = agent.ask(run, "send_reminder", arguments={"invoice": 1042}, **EMAIL)["card"]
    server.advance(600)
    agent.post(f"/v1/runs/{run['id']}/finish", note="The ledger is exported. Only the reminder is left.")
    return card, run


def _answered_cards(server, agent):
    run = agent.open(task_id="ticket-5490", purpose="Settle a delivery complaint")
    carrier = EMAIL | {"recipients": ["claims@parcels.test"]}
    server.approver.approve(agent.ask(run, "send_email", **carrier)["card"], remember=True)
    agent.settle(agent.ask(run, "send_email", **carrier))
    refund = agent.ask(run, "refund", effect="write", destination="pay.prod.example.com", max_cost_usd="300")
    server.approver.deny(refund["card"], "Offer a replacement first.")
    agent.post(f"/v1/runs/{run['id']}/finish")


def _over_budget(server, agent):
    run = agent.open(profile="release", task_id="release-2.14", purpose="Cut the 2.14 release", process="ci-runner-3")
    for name, place, cost in (("read_changelog", "git", "0.04"), ("run_tests", "ci", "2.26")):
        agent.settle(agent.ask(run, name, destination=f"{place}.example.com", max_cost_usd=cost), cost_usd=cost)
        server.advance(37)
    agent.settle(agent.ask(run, "create_build", **BUILD), cost_usd="6.20", reference="build-9014")
    arguments = {"branch": "release/2.14", "platform": "linux-arm64", "sign": True}
    claim = "The x86 build passed. The release also needs an ARM build before it can be published."
    return run, agent.ask(run, "create_build", arguments=arguments, justification=claim, **BUILD)["card"]
