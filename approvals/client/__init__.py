"""The Python client. Its public names are imported from `approvals`.

The logic is written once, as coroutines over a `Transport`. The sync classes run those same coroutines on a transport
that blocks instead of suspending, so they need no event loop.
"""
