# The network and the server fail. runner.py describes the steps.

Nothing but a well-formed allow runs the action:
  for_each:
    - hang_up
    - {status: 500}
    - {status: 500, text: '{"decision": "allow"}'}
    - {status: 204}
    - {status: 200, text: "<h1>Sign in</h1>"}
    - {status: 200, text: "[]"}
    - {status: 200, text: "null"}
    - {status: 200, text: "[", times: 100000}
    - {status: 200, text: '{"decision": "allow"}'}
    - {status: 200, text: '{"decision": "allow", "run": null}'}
    - garble: {decision: ALLOW}
    - garble: {action_id: ""}
    - garble: {timeout_ms: null}
    - garble: {run: {status: stopped}}
    - garble: {run: {id: run_other}}
    - garble: {decision: pending}
  steps:
    - connect: {retry_for: 0, timeout: 60}
    - open:
    - fault: {on_route: actions, always: $each}
    - action: {name: build, work: {fail: true}}
      expect: {error: Unavailable}

A service that hangs is given up on:
  - connect: {timeout: 0.05, retry_for: 0.1}
  - fault: {on_route: runs, always: hang}
  - open:
    expect: {error: Unavailable, message: {contains: timed out}}

A redirect is not followed:
  - fault: {on_route: runs, always: {status: 307, headers: {Location: /elsewhere}}}
  - open:
    expect: {error: ApiError, message: {contains: redirects}}
  - sent:
    expect: {requests: 1}

Lost replies and passing faults have no second effect:
  - connect: {retry_for: 60}
  - fault: {on_route: runs, first: &faults [drop_reply, {status: 503}, {status: 429}]}
  - fault: {on_route: actions, first: [drop_reply, {status: 503}, {garble: {decision: maybe}}]}
  - fault: {on_route: settle, first: *faults}
  - fault: {on_route: finish, first: *faults}
  - open:
  - action: {name: build, max_cost_usd: "2", work: {settle: {cost_usd: "1.25"}}}
  - leave:
    expect: {stop_reason: completed, spend: {settled_usd: "1.25"}}
  - recorded:
    expect: {actions: [{outcome: succeeded}]}
  - sent:
    expect: {requests: 16, keys: 3}

A refusal that waiting cannot mend is not retried:
  - fault: {on_route: runs, always: {status: 429, text: '{"code": "daily_limit", "detail": "Enough for today."}'}}
  - open:
    expect: {error: ApiError, code: daily_limit, message: Enough for today.}

A wait on a card rides out a restart, which other requests report by the address:
  - connect: {url: $server.url, retry_for: 0}
  - open:
  - {action: {name: deploy}, meanwhile: true}
  - heard_of_card:
  - stop_server:
  - refresh:
    expect: {error: Unavailable, message: {contains: $server.url}}
  - start_server:
  - approve:
  - join:
  - recorded:
    expect: {actions: [{outcome: succeeded}], cards: [{status: approved}]}

An outage ends a bounded wait:
  - connect: {retry_for: 0}
  - open:
  - ask: {name: deploy, wait: 0}
    expect: {error: Pending}
  - fault: {on_route: actions, first: [pass_on], always: hang_up}
  - ask: {name: deploy, wait: 0.5}
    expect: {error: Unavailable}

An outage is ridden out no longer than the deadline:
  - connect: {retry_for: 0}
  - open:
  - fault: {on_route: actions, first: [{garble: {run: {remaining_ms: 100}}}], always: hang_up}
  - ask: {name: deploy}
    expect: {error: Unavailable}

A stop is reported even without its handoff:
  - fault: {on_route: handoff, always: {status: 500}}
  - open: {limits: {max_actions: 0}}
  - ask: {name: build}
    expect: {error: RunStopped, reason: action_limit, handoff: null}

A settlement is retried for longer than other requests:
  - connect: {retry_for: 0}
  - open:
  - fault: {on_route: settle, first: [hang_up, {status: 503}]}
  - action: {name: build}
  - recorded:
    expect: {actions: [{outcome: succeeded}]}

A settlement that was given up on can be sent later:
  - connect: {persist_for: 0}
  - open:
  - fault: {on_route: settle, first: [{status: 503}]}
  - action: {name: build, max_cost_usd: "2", work: {settle: {cost_usd: "1.25"}}}
    expect: {error: Unsettled}
  - refresh:
    expect: {spend: {reserved_usd: "2.00"}}
  - deliver: {action_id: $error.action_id, settlement: $error.settlement}
  - refresh:
    expect: {spend: {reserved_usd: "0.00", settled_usd: "1.25"}}

An outage never replaces the work's own error:
  - connect: {persist_for: 0}
  - open:
  - fault: {on_route: settle, always: hang_up}
  - fault: {on_route: finish, always: hang_up}
  - action: {name: build, work: {fail: true}}
    expect: {error: WorkFailed}
  - leave: {fail: true}
    expect: {status: running}
