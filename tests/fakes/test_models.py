import anthropic
import httpx2
import openai
import pytest

from tests.fakes.models import Failure, FakeModels, Reply, ToolCall, Usage, models_process

ASK = {"model": "some-model", "messages": [{"role": "user", "content": "Hi"}]}
CALLS = [ToolCall("search", {"query": "é"}), ToolCall("read")]
BUSY = Reply("Looking.", CALLS, Usage(1000, 100, cache_read=700, cache_write=200), gzip=True)
# Makes the SDKs check every reply and event against their own schemas.
STRICT = {"max_retries": 0, "_strict_response_validation": True}


def openai_at(url, key=FakeModels.api_key):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, **STRICT)


def anthropic_at(url, key=FakeModels.api_key):
    return anthropic.Anthropic(base_url=url, api_key=key, **STRICT)


def test_chat_streams_carry_usage_only_when_asked():
    with FakeModels(default=BUSY) as models:
        chat = openai_at(models.url).chat.completions
        assert not any(chunk.usage for chunk in chat.create(**ASK, stream=True))
        with chat.stream(**ASK, stream_options={"include_usage": True}) as stream:
            streamed = stream.get_final_completion()
        for completion in (streamed, chat.create(**ASK)):
            message, usage = completion.choices[0].message, completion.usage
            assert message.content == "Looking."
            assert [call.function.arguments for call in message.tool_calls] == [call.json for call in CALLS]
            assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (1000, 700)


def test_responses_are_the_same_streamed_or_not():
    with FakeModels(default=BUSY) as models:
        responses = openai_at(models.url).responses
        with responses.stream(model="some-model", input="Hi") as stream:
            streamed = stream.get_final_response()
        for response in (streamed, responses.create(model="some-model", input="Hi")):
            assert response.output_text == "Looking."
            assert [item.name for item in response.output[1:]] == ["search", "read"]
            assert (response.usage.input_tokens, response.usage.input_tokens_details.cached_tokens) == (1000, 700)


def test_anthropic_leaves_cached_tokens_out_of_its_input_count():
    with FakeModels(BUSY, BUSY) as models:
        messages = anthropic_at(models.url).messages
        assert messages.count_tokens(**ASK).input_tokens == 1000
        with messages.stream(**ASK, max_tokens=200) as stream:
            streamed = stream.get_final_message()
        for message in (streamed, messages.create(**ASK, max_tokens=200)):
            assert [block.input for block in message.content[1:]] == [{"query": "é"}, {}]
            usage = message.usage
            assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (100, 700, 100)


def test_a_wrong_key_is_refused_without_taking_a_step():
    with FakeModels(Failure(429)) as models:
        with pytest.raises(anthropic.AuthenticationError):
            anthropic_at(models.url, "wrong").messages.create(**ASK, max_tokens=1)
        with pytest.raises(openai.RateLimitError):
            openai_at(models.url).chat.completions.create(**ASK)
        assert [request.status for request in models.requests] == [401, 429]
        assert models.requests[1].headers["authorization"] == f"Bearer {models.api_key}"


def test_a_stream_can_pause_fail_or_break_midway():
    with FakeModels(*(Reply("abcd", midway=midway) for midway in ("pause", "error", "cut"))) as models:
        messages = anthropic_at(models.url).messages
        with messages.stream(**ASK, max_tokens=200) as stream:
            assert next(stream.text_stream) == "ab"
            assert models.wait_until(lambda: models.requests[0].paused)
            models.release()
            assert stream.get_final_text() == "abcd"
        with pytest.raises(anthropic.APIStatusError, match="overloaded"):
            list(messages.create(**ASK, max_tokens=200, stream=True))
        with pytest.raises((httpx2.RemoteProtocolError, anthropic.APIConnectionError)):
            list(messages.create(**ASK, max_tokens=200, stream=True))


def test_the_fake_serves_from_a_process_of_its_own():
    with models_process() as url:
        assert openai_at(url).chat.completions.create(**ASK).choices[0].message.content == "Done."
