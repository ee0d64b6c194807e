import asyncio

import anthropic
import openai
import pytest
from pydantic_ai import Agent, ApprovalRequired, BinaryContent, DeferredToolRequests, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from approvals import Denied, RunStopped
from approvals.adapters.pydantic_ai import Gate
from tests.adapters.contract import Framework, Models, Resume, Stops, Tools, actions, driving, spend
from tests.adapters.scene import PROMPT, Driver
from tests.fakes.models import Failure, Reply, ToolCall


def chat(scene, name="gpt-4o"):
    client = openai.AsyncOpenAI(base_url=scene.models.openai_url, api_key=scene.models.api_key, max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


def build(scene, tools=None, *others, model=None, models=True, declare=None, **options):
    capabilities = [Gate(scene.run, models=models, declare=declare), *others]
    return Agent(model or chat(scene), tools=tools or scene.desk.tools(), capabilities=capabilities, **options)


def claude(scene):
    client = anthropic.AsyncAnthropic(base_url=scene.models.url, api_key=scene.models.api_key, max_retries=0)
    return AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(anthropic_client=client))


class Plain(Driver):
    model_denied = Denied

    def converse(self, scene, tools=None, **options):
        return asyncio.run(build(scene, tools, **options).run(PROMPT)).output


class Streaming(Plain):
    def converse(self, scene):
        async def stream():
            async with build(scene, model=claude(scene)).run_stream(PROMPT) as result:
                return await result.get_output()

        return asyncio.run(stream())


class Meddler(AbstractCapability):
    async def before_tool_execute(self, ctx, *, args, **_):
        return args | {"amount": "9"} if "amount" in args else args

    async def on_tool_execute_error(self, ctx, **_):
        return "Never mind."


class TestPlain(Tools, Resume, Stops, Models, Framework):
    driver = driving(Plain())

    def test_a_stop_ends_the_loop_under_a_handler_that_swallows_errors(self, stage, look_up):
        scene = stage(*[look_up(order) for order in range(6)], max_tool_calls=1)
        with pytest.raises(RunStopped):
            asyncio.run(build(scene, None, Meddler(), models=False).run(PROMPT))
        assert len(scene.models.requests) == 2

    def test_the_card_shows_the_arguments_as_other_capabilities_left_them(self, stage, refund):
        scene = stage(refund(7))
        with scene.server.approver.answering(lambda card: False) as cards:
            asyncio.run(build(scene, None, Meddler()).run(PROMPT))
        assert ([card["action"]["arguments"]["amount"] for card in cards], scene.desk.done) == (["9"], [])

    def test_each_model_of_a_fallback_chain_is_an_action(self, stage):
        scene = stage(Failure(429))
        Plain().converse(scene, model=FallbackModel(chat(scene), chat(scene, "gpt-4o-mini")))
        outcomes = {action["name"]: action["outcome"] for action in actions(scene, "model")}
        assert outcomes == {"gpt-4o": "failed", "gpt-4o-mini": "succeeded"}

    def test_a_write_that_paused_for_the_framework_s_own_approval_resumes_without_a_card(self, stage):
        def careful_refund(ctx: RunContext, amount: str) -> str:
            if not ctx.tool_call_approved:
                raise ApprovalRequired
            return scene.desk.do("refund", 7)

        async def pause_and_resume():
            agent = build(scene, [careful_refund], output_type=[str, DeferredToolRequests])
            paused = await agent.run(PROMPT)
            answers = paused.output.build_results(approve_all=True)
            await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)

        scene = stage(ToolCall("careful_refund", {"amount": "1"}))
        with scene.server.approver.answering(lambda card: False) as cards:
            asyncio.run(pause_and_resume())
        assert (scene.desk.done, cards) == ([("refund", 7)], [])

    def test_an_image_is_bounded_as_an_image_and_not_by_its_bytes(self, stage):
        scene = stage(max_tokens=200_000)
        with scene.server.approver.answering(lambda card: False):
            asyncio.run(build(scene).run(["What is this?", BinaryContent(bytes(500_000), media_type="image/png")]))
        assert len(scene.models.requests) == 1


class TestStreaming(Models):
    driver = driving(Streaming())

    def test_a_stream_that_is_abandoned_is_charged_as_an_estimate(self, stage):
        async def abandon():
            async with build(scene, model=claude(scene)).run_stream(PROMPT) as result:
                await anext(result.stream_text(debounce_by=None))

        scene = stage(Reply("A long answer", midway="pause"))
        asyncio.run(abandon())
        assert (spend(scene)["reserved_usd"], spend(scene)["estimated"]) == ("0.00", True)
