"""An agent that needs one approval. It prints its card's address, and then its run's id."""

from approvals import Client

client = Client(on_pending=lambda card: print(card["url"], flush=True))
with client.run() as run, run.action("create_build", effect="read", max_cost_usd="20", wait=60) as action:
    action.settle(cost_usd="19")
print(run.id)
