# Opening and leaving runs, grants and child runs. runner.py describes the steps.

A run completes when it is left:
  - open:
    expect: {status: running, mode: normal}
  - leave:
    expect: {stop_reason: completed}

An error stops a run that has no task id, and its text is not sent:
  - open:
  - leave: {fail: true}
    expect: {stop_reason: unhandled_error}
  - handoff:
    expect: {note: Ended by WorkFailed., text: {lacks: sk-secret}}

A retried job meets the same live budget:
  - open: {task_id: $task}
  - action: {name: look}
  - leave: {fail: true}
  - open: {task_id: $task}
    as: second
    expect: {id: $run.id, status: running, used: {actions: 1}}

A task stays live until its card is claimed:
  - open: {task_id: $task}
  - ask: {name: deploy, wait: 0}
    expect: {error: Pending}
  - leave:
  - approve:
  - open: {task_id: $task}
  - leave:
    expect: {status: running}
  - open: {task_id: $task}
  - action: {name: deploy, wait: 0}
  - leave:
    expect: {stop_reason: completed}

A wrong token is refused at once:
  - connect: {token: apk_wrong}
  - open:
    expect: {error: ApiError, status: 401}
  - sent:
    expect: {requests: 1}

Bad settings are named without showing secrets:
  for_each:
    - {settings: {token: " "}, named: APPROVALS_TOKEN}
    - {settings: {token: "apk_se\ncret"}, named: character}
    - {settings: {url: "localhost:8470"}, named: APPROVALS_URL}
    - {settings: {url: "http://127.0.0.1:port"}, named: APPROVALS_URL}
    - {settings: {url: "http://me:cret@127.0.0.1"}, named: APPROVALS_URL}
    - {settings: {timeout: 0}, named: timeout}
    - {settings: {retry_for: 5s}, named: must be a number}
  steps:
    - connect: $each.settings
      expect: {error: ApprovalsError, message: {contains: $each.named}}
    - connect: $each.settings
      expect: {error: ApprovalsError, message: {lacks: cret}}

Attaching needs a run that exists:
  - attach:
    expect: {error: ApprovalsError, message: {contains: "run's id"}}
  - attach: {run_id: "run_nothing?x=1"}
    expect: {error: ApiError, status: 404}

A run token attaches, cannot lower a limit, and leaves the rest to the opener:
  - open: {limits: {max_actions: 5}}
  - connect: {token: $run.token}
  - open: {limits: {max_cost_usd: "11.999999999"}}
    expect: {error: ApprovalsError, message: {contains: Cannot lower max_cost_usd}}
  - open: {limits: {max_time: 5m}}
    expect: {error: ApprovalsError, message: {contains: Cannot lower max_time}}
  - open: {profile: another, task_id: ignored, limits: {max_actions: 5, max_cost_usd: 20.5}}
    expect: {id: $run.id}
  - action: {name: look}
  - wait_for_grant:
    expect: {error: ApprovalsError, message: {contains: run token}}
  - leave:
  - recorded:
    expect: {run: {status: running, used: {actions: 1}}}

The same run goes on after a grant, with the granted limits:
  - open: {limits: {max_actions: 1}}
  - ask: {name: look}
  - finish: {reason: needs_help, note: Half done}
  - {refresh: null, as: first}
  - wait_for_grant: {wait: 0}
    expect: {error: RunStopped, message: {contains: no grant has come yet}}
  - {wait_for_grant: null, meanwhile: true}
  - waiting: {on_route: runs}
  - grant: {max_actions: 5}
  - join:
    expect: {parent_id: $first.id, status: running, limits: {max_actions: 5}, token: {lacks: $first.token}}
  - settle:
  - handoff:
    expect: {text: {contains: Half done}}
  - action: {name: look}
  - leave:
    expect: {parent_id: $first.id, stop_reason: completed}

A grant that is not on offer is waited for only for a stated time:
  for_each: [completed, cancelled, unhandled_error]
  steps:
    - open:
    - finish: {reason: $each}
    - wait_for_grant:
      expect: {error: RunStopped, message: {contains: no grant is on offer}}
    - {wait_for_grant: {wait: 600}, meanwhile: true}
    - waiting: {on_route: runs}
    - grant:
    - join:
      expect: {status: running}

Cancelling a run that waits for a grant ends the wait:
  for_each: [null, 600]
  steps:
    - open:
    - finish: {reason: needs_help}
    - {wait_for_grant: {wait: $each}, meanwhile: true}
    - waiting: {on_route: runs}
    - cancel:
    - join:
      expect: {error: RunStopped, reason: needs_help, message: {contains: no grant is on offer}}
    - grant:
    - wait_for_grant:
      expect: {status: running}

Declining ends every wait and tells the agent why:
  for_each: [{ending: needs_help, wait: null}, {ending: needs_help, wait: 600}, {ending: completed, wait: 600}]
  steps:
    - open:
    - finish: {reason: $each.ending}
    - {wait_for_grant: {wait: $each.wait}, meanwhile: true}
    - waiting: {on_route: runs}
    - decline: {reason: Wait for Monday}
    - join:
      expect: &declined
        error: RunStopped
        reason: $each.ending
        comment: Wait for Monday
        message: {contains: "declined to grant a fresh run. The approver's comment: Wait for Monday"}
    - {wait_for_grant: {wait: 600}, expect: *declined}
    - {ask: {name: look}, expect: *declined}
    - {ask: {name: look}, expect: {error: RunStopped, message: {contains: ". A person has declined"}}}

Waiting after the deadline offers approvers the grant once:
  - open: {limits: {max_time: 1}}
  - advance: {seconds: 2}
  - {wait_for_grant: null, meanwhile: true}
  - waiting: {on_route: runs}
  - recorded:
    expect: {run: {needs_grant: true}}
  - cancel:
  - join:
    expect: {error: RunStopped}
  - wait_for_grant:
    expect: {error: RunStopped, message: {contains: no grant is on offer}}

A child that reaches its own limit stops alone:
  - open:
  - child: {name: researcher, limits: {max_actions: 1}}
  - {action: {name: look, max_cost_usd: "1"}, of: child}
  - action: {name: look, max_cost_usd: "1"}
    of: child
    expect: {error: ChildStopped, run_id: $child.id, reason: action_limit}
  - child: {name: writer}
  - {action: {name: look, max_cost_usd: "2"}, of: child}
  - {leave: null, of: child, expect: {stop_reason: completed}}
  - leave:
    expect: {stop_reason: completed, spend: {settled_usd: "3.00"}}

A parent's stop is reported as the parent's, and one grant goes on:
  - open: {limits: {max_actions: 1}}
  - child: {name: a}
  - {child: {name: b}, of: child, as: grandchild}
  - {action: {name: look}, of: grandchild}
  - action: {name: look}
    of: grandchild
    expect: {error: RunStopped, reason: action_limit, handoff: {run_id: $run.id}}
  - child: {name: late}
    expect: {error: RunStopped}
  - {wait_for_grant: null, of: child, expect: {error: ApprovalsError, message: {contains: topmost run}}}
  - grant: {run: $child.id, max_cost_usd: 1}
  - wait_for_grant:
  - child: {name: a, limits: {max_cost_usd: 5}}
    expect: {within: $run.id, limits: {max_cost_usd: "1.00"}}

A child that is left with a card open comes back to it:
  - open:
  - child: {name: deployer}
  - {ask: {name: deploy, wait: 0}, of: child, expect: {error: Pending}}
  - {leave: null, of: child, expect: {status: running}}
  - approve:
  - child: {name: deployer}
  - {ask: {name: deploy, wait: 0}, of: child, expect: {id: $error.action_id}}
  - {leave: null, of: child, expect: {stop_reason: completed}}

A run token opens a child, whose token reaches only that:
  - open:
  - connect: {token: $run.token}
  - {attach: null, as: attached}
  - {child: {name: " "}, of: attached, expect: {error: TypeError, message: {contains: needs a name}}}
  - {child: {name: sandbox}, of: attached}
  - connect: {token: $child.token}
  - {attach: null, as: sandbox}
  - {action: {name: look, max_cost_usd: "1"}, of: sandbox}
  - attach: {run_id: $run.id}
    expect: {error: ApiError}
  - refresh:
    expect: {spend: {settled_usd: "1.00"}}
