"""Each module has `async def measure(plan) -> list[Figure]`."""

NAMES = ["throughput"]
