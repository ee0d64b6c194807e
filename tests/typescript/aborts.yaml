# An AbortSignal, which the other clients lack. tests/scenarios/runner.py describes the steps.

Aborting a wait withdraws the card:
  - open:
  - {ask: {name: deploy}, meanwhile: true}
  - waiting: {on_route: actions}
  - abort:
  - join:
    expect: {error: AbortError}
  - recorded:
    expect: {cards: [{status: cancelled}]}

Aborting a held action leaves the run nothing to stay open for:
  - open: {task_id: aborted-while-held, limits: {max_actions: 1}}
  - ask: {name: deploy, wait: 0}
    expect: {error: Pending}
  - {ask: {name: look}, meanwhile: true}
  - waiting: {on_route: actions}
  - abort:
  - join:
    expect: {error: AbortError}
  - deny:
  - leave:
  - recorded:
    expect: {run: {status: stopped}}

An allow that arrives too late is given back:
  - open:
  - fault: {on_route: actions, first: [hold_reply]}
  - {ask: {name: build}, meanwhile: true}
  - recorded: {at_least: 1}
  - abort:
  - join:
    expect: {error: AbortError}
  - recorded:
    expect: {actions: [{outcome: not_executed}]}

Aborting ends a wait for a grant:
  - open:
  - finish: {reason: needs_help}
  - {wait_for_grant: null, meanwhile: true}
  - waiting: {on_route: runs}
  - abort:
  - join:
    expect: {error: AbortError}
