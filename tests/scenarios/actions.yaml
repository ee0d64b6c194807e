# Asking, waiting and settling. runner.py describes the steps.

An allowed action runs and settles its real cost:
  - open:
  - action: {name: build, max_cost_usd: "8.50", model: null, work: {settle: {cost_usd: "6.20", reference: 41}}}
    expect: {timeout: 60, comment: null}
  - recorded:
    expect: {actions: [{outcome: succeeded, reference: "41"}], run: {spend: {remaining_usd: "5.80"}}, cards: []}

Money keeps every digit, and a sum of floats means what it was meant to:
  - open:
  - action: {name: build, max_cost_usd: "0.30", work: {settle: {cost_usd: 0.30000000000000004}}}
  - action: {name: look, max_cost_usd: "1", work: {settle: {cost_usd: "0.000000001"}}}
  - refresh:
    expect: {spend: {settled_usd: "0.300000001"}}

Work that does not settle is charged its reservation, as an estimate:
  - open:
  - action: {name: build, max_cost_usd: "2"}
  - recorded:
    expect: {actions: [{outcome: succeeded}], run: {spend: {settled_usd: "2.00", estimated: true}}}

An error fails a read and leaves a write unknown:
  for_each:
    - {asked: {name: call, work: &fails {fail: true}, destination: a.example.com, effect: write}, outcome: unknown}
    - {asked: {name: call, work: *fails, destination: a.example.com}, outcome: unknown}
    - {asked: {name: call, work: *fails, destination: a.example.com, effect: read, method: post}, outcome: unknown}
    - {asked: {name: call, work: *fails, destination: a.example.com, effect: write, kind: poll}, outcome: unknown}
    - {asked: {name: call, work: *fails, effect: " Read ", method: get}, outcome: failed}
    - {asked: {name: call, work: *fails, kind: model, method: POST}, outcome: failed}
    - {asked: {name: build, work: {settle: {outcome: succeeded}, fail: true}}, outcome: succeeded}
  steps:
    - open:
    - action: $each.asked
      expect: {error: WorkFailed}
    - recorded:
      expect: {actions: [{outcome: $each.outcome}]}

A waiting action is announced once, keeps one key, and runs with its approver's comment:
  - open:
  - {ask: {name: deploy}, meanwhile: true}
  - waiting: {on_route: actions}
  - approve: {comment: Only this once}
  - join:
    expect: {comment: Only this once}
  - sent: {on_route: actions}
    expect: {requests: 2, keys: 1}
  - announced:
    expect: {cards: [{contains: _}]}

A denial carries the approver's comment, and the run goes on:
  - open:
  - {action: {name: deploy}, meanwhile: true}
  - deny: {comment: "no"}
  - join:
    expect: {error: Denied, reason: denied, comment: "no", message: {contains: "comment: no"}}
  - action: {name: look}

An unanswered card ends with the run, and its handoff:
  - open: {purpose: Ship it}
  - {ask: {name: deploy}, meanwhile: true}
  - waiting: {on_route: actions}
  - advance: {seconds: 3600}
  - join:
    expect: {error: RunStopped, reason: time_limit, run_id: $run.id, handoff: {text: {contains: Ship it}}}

A bounded wait leaves the card for another client to claim:
  for_each: [0, 0.05]
  steps:
    - open:
    - ask: {name: deploy, wait: $each}
      expect: {error: Pending, card: {status: pending}}
    - approve:
    - connect:
    - attach: {run_id: $run.id}
    - ask: {name: deploy, wait: $each}
      expect: {id: $error.action_id}
    - deliver: {action_id: $action.id, settlement: {reference: d-1}}
    - recorded:
      expect: {actions: [{outcome: succeeded, reference: d-1}]}

A pending action can be withdrawn, and then does not keep its task live:
  - open: {task_id: $task}
  - ask: {name: deploy, wait: 0}
    expect: {error: Pending}
  - withdraw: {action_id: $error.action_id}
  - recorded:
    expect: {cards: [{status: cancelled}]}
  - leave:
    expect: {stop_reason: completed}

A broken callback withdraws the card:
  - connect: {callback_fails: true}
  - open:
  - ask: {name: deploy}
    expect: {error: WorkFailed}
  - recorded:
    expect: {cards: [{status: cancelled}]}

An action that only a hold keeps out waits for it:
  - open: {limits: {max_actions: 1}}
  - ask: {name: deploy, wait: 0}
    expect: {error: Pending}
  - ask: {name: look, wait: 0}
    expect: {error: Denied, reason: held}
  - {ask: {name: look}, meanwhile: true}
  - waiting: {on_route: actions}
  - deny:
  - join:

A write that the task has done is not done again:
  - open:
  - action: {name: build, operation: first, work: {settle: {reference: b-1}}}
  - action: {name: build, operation: first}
    expect: {error: AlreadyDone, reason: already_done, reference: b-1}

A bad field is named and not retried:
  - open:
  - ask: {name: build, max_cost_usd: "-1"}
    expect: {error: ApiError, status: 422, code: invalid_request, message: {contains: max_cost_usd}}
  - sent: {on_route: actions}
    expect: {requests: 1}

A refused settlement says that the action ran:
  - open:
  - ask: {name: build}
  - settle: {cost_usd: a lot}
    expect: {error: Unsettled, action_id: $action.id, message: {contains: cost_usd}}

An edit runs nothing, and allows the changed action once:
  - open:
  - {action: {name: deploy, arguments: {version: 2, to: {region: eu, size: 3}}, work: *fails}, meanwhile: true}
  - approve: {arguments: {to.size: "1"}, comment: Start small}
  - join:
    expect: {error: Edited, reason: edited, arguments: {to: {size: 1}}, comment: Start small}
  - action: &changed {name: deploy, arguments: {version: 2, to: {region: eu, size: 1}}, wait: 0}
    expect: {comment: Start small}
  - {action: *changed, expect: {error: Pending}}

An edit does not allow other changes:
  - open:
  - {ask: {name: deploy, arguments: {version: 2, region: eu}}, meanwhile: true}
  - approve: {arguments: {version: 1}}
  - join:
    expect: {error: Edited}
  - ask: {name: deploy, arguments: {version: 1, region: us}, wait: 0}
    expect: {error: Pending}
