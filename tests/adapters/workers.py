"""A queue's worker for each framework. All that one call of `work` leaves to the next is on disk.

python -m tests.adapters.workers JOB_AS_JSON...
"""

import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import urllib3

from approvals import Client

PROMPT = "Deal with these orders. " * 200
PARKS = {"on_pending": "interrupt"}
ASKING_IS_A_READ = {"ask_clerk": {"effect": "read"}}


@dataclass
class Job:
    framework: str
    task_id: str
    url: str
    token: str
    models_url: str
    models_key: str
    desk_url: str
    folder: str
    streams: bool = False
    clerk_ends: str = "run_llm_again"

    def work(self):
        """The agent's last words, or else a list of what the job is parked on."""
        with Client(self.url, self.token, retry_for=0).run(task_id=self.task_id):
            return asyncio.run(getattr(self, self.framework)(Path(self.folder, self.task_id)))

    def tools(self):
        def look_up(order: int) -> str:
            """Look up an order."""
            return post("look_up", order=order)

        def refund(order: int, amount: str) -> str:
            """Refund an order."""
            return post("refund", order=order, amount=amount)

        def post(name, **arguments):
            return urllib3.request("POST", f"{self.desk_url}/{name}", json=arguments, retries=False).data.decode()

        return [look_up, refund]

    def openai(self):
        from openai import AsyncOpenAI

        return AsyncOpenAI(base_url=self.models_url, api_key=self.models_key, max_retries=0)

    async def langgraph(self, saved):
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
        from openai import DefaultAsyncHttpxClient

        from approvals.adapters.langchain import Gate

        async def ask_clerk(input: str) -> str:
            """Ask the clerk."""
            clerk = create_agent(model, self.tools(), middleware=[Gate(**PARKS)], name="clerk")
            return (await clerk.ainvoke({"messages": input}))["messages"][-1].content

        options = {"streaming": self.streams, "stream_usage": True, "http_async_client": DefaultAsyncHttpxClient()}
        model = ChatOpenAI(model="gpt-4o", base_url=self.models_url, api_key=self.models_key, max_retries=0, **options)
        async with AsyncSqliteSaver.from_conn_string(str(saved)) as saver:
            gate, thread = Gate(declare=ASKING_IS_A_READ, **PARKS), {"configurable": {"thread_id": "1"}}
            agent = create_agent(model, [*self.tools(), ask_clerk], middleware=[gate], checkpointer=saver)
            is_resumed = (await agent.aget_state(thread)).values
            result = await agent.ainvoke(None if is_resumed else {"messages": PROMPT}, thread)
        return [one.value for one in result.get("__interrupt__", ())] or result["messages"][-1].content

    async def openai_agents(self, saved):
        from agents import Agent, OpenAIProvider, RunConfig, Runner, RunState, function_tool

        from approvals.adapters.openai_agents import guard, resume

        async def ignore(event):
            pass

        tools = [*map(function_tool, self.tools())]
        clerk = Agent("clerk", model="gpt-4o", tools=tools, tool_use_behavior=self.clerk_ends)
        ask_clerk = clerk.as_tool("ask_clerk", "Ask the clerk.", on_stream=ignore if self.streams else None)
        agent = Agent("boss", model="gpt-4o", tools=[*tools, ask_clerk])
        own = RunConfig(model_provider=OpenAIProvider(openai_client=self.openai()), tracing_disabled=True)
        config = guard(agent, own, **PARKS)
        start = resume(await RunState.from_string(agent, saved.read_text())) if saved.exists() else PROMPT
        if self.streams:
            result = Runner.run_streamed(agent, start, run_config=config)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, start, run_config=config)
        parked = [item.arguments for item in result.interruptions] + [*filter(None, [result.checkpoint_reason])]
        if parked:
            saved.write_text(result.to_state().to_string())
        return [*map(json.loads, parked)] or result.final_output

    async def pydantic_ai(self, saved):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.messages import ModelMessagesTypeAdapter
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from approvals.adapters.pydantic_ai import Gate

        def build(name, *more):
            model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=self.openai()))
            options = {"output_type": [str, DeferredToolRequests], "tools": [*self.tools(), *more]}
            return Agent(model, name=name, capabilities=[Gate(declare=ASKING_IS_A_READ, **PARKS)], **options)

        async def ask_clerk(input: str) -> str:
            """Ask the clerk."""
            return (await build("clerk").run(input, **streaming)).output

        async def drain(ctx, events):
            async for _ in events:
                pass

        streaming = {"event_stream_handler": drain if self.streams else None}
        history = ModelMessagesTypeAdapter.validate_json(saved.read_bytes()) if saved.exists() else None
        result = await build("boss", ask_clerk).run(None if history else PROMPT, message_history=history, **streaming)
        saved.write_bytes(result.all_messages_json())
        output = result.output
        return output if isinstance(output, str) else [one["approvals"] for one in output.metadata.values()]


if __name__ == "__main__":
    print(json.dumps([Job(**json.loads(job)).work() for job in sys.argv[1:]]), flush=True)
    threading.Event().wait()  # Until it is killed.
