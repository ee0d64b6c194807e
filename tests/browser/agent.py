"""An agent for a process of its own. It prints each thing that it does, or is kept from doing."""

from approvals import AlreadyDone, Client, Denied, RunStopped

STEPS = {
    "create_build": {"effect": "write", "destination": "builds.example.com", "max_cost_usd": "20"},
    "send_email": {"effect": "message", "recipients": ["dana@northwind.test"]},
    "drop_table": {"effect": "write", "destination": "db.prod.example.com"},
    "deploy_service": {"effect": "write", "destination": "deploy.prod.example.com"},
}


def take_step(run, name):
    try:
        with run.action(name, operation=name, **STEPS[name]) as action:
            action.settle(reference=f"{name}-1")
            return f"did {name}"
    except AlreadyDone:
        return f"skipped {name}"
    except Denied as denial:
        return f"denied {name}: {denial.comment}"


with Client().run(task_id="release", purpose="Ship the release") as run:
    try:
        for step in STEPS:
            print(take_step(run, step), flush=True)
    except RunStopped as stop:
        print(f"stopped: {stop.reason}", flush=True)
        run.wait_for_grant()
        for step in ("create_build", "deploy_service"):
            print(take_step(run, step), flush=True)
