"""LangGraph's approval cycle: interrupt, then resume, on its SQLite checkpointer with each step written first."""

import random
from collections.abc import Iterator
from functools import partial
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.bench import workload
from tests.bench.threads import print_rate


class State(TypedDict):
    action: dict
    done: bool


def deploy(state: State) -> dict:
    return {"done": interrupt(state["action"])}


def cycles(graph, rng: random.Random) -> Iterator[None]:
    while True:
        thread = {"configurable": {"thread_id": str(rng.getrandbits(128))}}
        assert "__interrupt__" in graph.invoke({"action": workload.risky(rng).ask}, thread, durability="sync")
        assert graph.invoke(Command(resume=True), thread, durability="sync")["done"]
        yield


if __name__ == "__main__":
    with SqliteSaver.from_conn_string("graph.db") as saver:
        print_rate(partial(cycles, StateGraph(State).add_node(deploy).add_edge(START, "deploy").compile(saver)))
