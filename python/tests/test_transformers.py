"""gemm.torch.accelerate on small models from transformers."""

import copy

import pytest
import torch

import gemm.torch
from support import assert_equal, assert_near

pytestmark = pytest.mark.slow

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
DECODER = SIZES | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
MODELS = {
    "LlamaForCausalLM": (DECODER, [None, None, "swiglu", None, None]),
    "Qwen3ForCausalLM": (DECODER, [None, None, "swiglu", None, None]),
    "GemmaForCausalLM": (DECODER, [None, None, "geglu_tanh", None, None]),
    "GPT2LMHeadModel": (SIZES, [None, None, "gelu_tanh", None, None]),
    "BertForMaskedLM": (SIZES | {"intermediate_size": 48}, [None, None, "gelu", None, "gelu", None]),
}


def build(name, device):
    kind = getattr(pytest.importorskip("transformers"), name)
    return kind(kind.config_class(**MODELS[name][0], initializer_range=0.2)).to(device).eval()


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_checkpoints_are_kept(device, products, tmp_path, name):
    model = build(name, device)
    stock = copy.deepcopy(model)
    report = gemm.torch.accelerate(model)
    tokens = torch.randint(64, (2, 7), device=device)
    with torch.no_grad():
        assert_near(model(tokens).logits, stock(tokens).logits)
    assert products == MODELS[name][1], str(report)
    assert not report.left
    model.save_pretrained(tmp_path)
    assert_equal(type(stock).from_pretrained(tmp_path).to(device).state_dict(), stock.state_dict())


@pytest.mark.parametrize("create_graph", [False, True])
def test_gpt2_has_the_same_gradients(device, create_graph):
    model = build("GPT2LMHeadModel", device)
    stock = copy.deepcopy(model)
    gemm.torch.accelerate(model)
    tokens = torch.randint(64, (2, 7), device=device)
    assert_near(
        *(
            torch.autograd.grad(one(tokens, labels=tokens).loss, list(one.parameters()), create_graph=create_graph)
            for one in (model, stock)
        )
    )


def test_llama_generates_and_compiles(device, products):
    model = build("LlamaForCausalLM", device)
    tokens = torch.randint(3, 64, (2, 7), device=device)
    with torch.no_grad():
        logits, text = model(tokens).logits, model.generate(tokens, max_new_tokens=4, do_sample=False)
        gemm.torch.accelerate(model)
        assert_near(torch.compile(model, fullgraph=True, backend="aot_eager")(tokens, use_cache=False).logits, logits)
        assert products == MODELS["LlamaForCausalLM"][1]
        assert_equal(model.generate(tokens, max_new_tokens=4, do_sample=False), text)
