"""The gateway in front of a real llama.cpp server. `make llama` runs this, and `make test` does not.

The model has random weights and says only letters, so it never stops of itself: only a cap ends its answer.
"""

import re
import string
import subprocess
from contextlib import suppress
from decimal import Decimal

import anthropic
import gguf
import numpy as np
import openai
import pytest
import urllib3

from approvals.testing import TestServer
from tests.connections.http_setup import add_connection
from tests.gateway.gateway_setup import CHAT, PLAIN, PRICES, PROMPT, STREAMS, GatewaySetup
from tests.policies import policy
from tests.ports import free_port
from tests.waiting import eventually

KEY = "llama-server-key"
ADDED_CAP = 48


def write_model(path):
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_lowercase]
    kinds = gguf.TokenType
    width, random = 64, np.random.default_rng(0)
    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(4096)
    model.add_embedding_length(width)
    model.add_feed_forward_length(width)
    model.add_block_count(1)
    model.add_head_count(2)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(tokens)
    model.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * 27])
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", random.standard_normal((width, width), np.float32) / 8)
    embedding, output = random.standard_normal((2, len(tokens), width), np.float32)
    output[:-26] = 0
    model.add_tensor("token_embd.weight", embedding)
    model.add_tensor("output.weight", output)
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


class Llama:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {KEY}"}
        return urllib3.request("POST" if body else "GET", self.url + path, json=body, headers=headers, retries=False)

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.ask("/health").status == 200

    def counted(self):
        """The tokens that it has read and written so far, by its metrics and not by any answer."""
        metrics = dict(re.findall(r"^llamacpp:(\w+) (\S+)$", self.ask("/metrics").data.decode(), re.MULTILINE))
        return np.array([int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"])])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    write_model(folder / "model.gguf")
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} --alias test-model --chat-template chatml --offline"
    options += " --metrics --embeddings --pooling mean --no-cache-prompt --temp 0 --parallel 1 --threads 1"
    command = ["llama-server", "--model", folder / "model.gguf", *options.split()]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            llama = Llama(port)
            eventually(lambda: process.poll() is not None or llama.is_ready())
            assert process.poll() is None, (folder / "log").read_text()
            yield llama
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(llama):
    rules = policy(PRICES, connections=["openai", "anthropic", "wrong"])
    with TestServer(rules, settings={"APPROVALS_GATEWAY_MAX_OUTPUT_TOKENS": str(ADDED_CAP)}) as server:
        add_connection(server, "openai", KEY, openai=f"{llama.url}/v1")
        add_connection(server, "anthropic", KEY, anthropic=llama.url)
        add_connection(server, "wrong", "another-key", openai=f"{llama.url}/v1")
        yield server


@pytest.fixture
def setup(server):
    return GatewaySetup(server, None)


def assert_charged(setup, read, written):
    [action] = eventually(lambda: [action for action in setup.actions() if action["status"] == "settled"])
    assert (action["outcome"], action["cost_basis"], action["tokens"]) == ("succeeded", "confirmed", read + written)
    assert Decimal(action["cost_usd"]) == Decimal(int(read + 10 * written)) / 10**6 <= Decimal(action["reserved_usd"])


@pytest.mark.parametrize("cap", [20, None], ids=["own cap", "added cap"])
@pytest.mark.parametrize("style", PLAIN + STREAMS, ids=str)
def test_a_call_keeps_to_its_cap_and_is_charged_what_the_server_counted(setup, llama, style, cap):
    before = llama.counted()
    field = "max_output_tokens" if style.api == "responses" else "max_tokens"
    # Anthropic's SDK insists on a cap, so it is taken out of the body.
    said = setup.say(style, extra_body={field: cap or (anthropic.omit if style.api == "messages" else openai.omit)})
    read, written = llama.counted() - before
    assert len(said) == written == (cap or ADDED_CAP)
    assert_charged(setup, read, written)


def test_the_newer_field_for_a_cap_is_obeyed(setup):
    assert len(setup.say(CHAT, max_tokens=openai.omit, max_completion_tokens=7)) == 7


def test_embeddings_are_charged_what_the_servers_tokenizer_counts(setup, llama):
    texts = ["a", "Grüße, 世界", PROMPT[:200]]
    answer = setup.client(CHAT).embeddings.create(model="test-model", input=texts)
    assert [len(item.embedding) for item in answer.data] == [64] * 3
    counts = [len(llama.ask("/tokenize", {"content": text, "add_special": True}).json()["tokens"]) for text in texts]
    assert_charged(setup, sum(counts), 0)


def test_its_models_are_listed_and_its_refusals_cost_nothing(setup):
    assert [model.id for model in setup.client(CHAT).models.list()] == ["test-model"]
    with pytest.raises(openai.BadRequestError, match="context size"):
        setup.say(CHAT, messages=[{"role": "user", "content": PROMPT * 10}])
    answer = setup.send("wrong/v1/chat/completions", {"model": "test-model", "messages": []})
    assert answer.json()["error"]["code"] == "provider_key_refused"
    assert setup.spend()["settled_usd"] == "0.00"
