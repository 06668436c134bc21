"""The expert layer, alone and in models from transformers."""

import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import gemm.torch
from gemm._extension import native
from support import GATES, activate, assert_equal, assert_near

EXPERTS = 5


def layer_inputs(device, tokens=7, width=8, hidden=8, dtype=torch.float64, gated=True, biases=True):
    """Some choices are of no expert, and the last expert has no rows."""
    choices = torch.tensor([-1, 0, 1, 2, 3, EXPERTS, 2**40], device=device)[torch.randint(7, (tokens, 3))]
    first = (EXPERTS, 2 * hidden if gated else hidden)
    shapes = {
        "x": (tokens, width),
        "routing_weights": (tokens, 3),
        "w1": (*first, width),
        "w2": (EXPERTS, width, hidden),
    }
    shapes |= {"b1": first, "b2": (EXPERTS, width)} if biases else {}
    return choices, {
        name: torch.randn(shape, device=device).div(shape[-1] ** 0.5).to(dtype).requires_grad_()
        for name, shape in shapes.items()
    }


def by_loop(choices, x, routing_weights, w1, w2, b1=None, b2=None, activation="swiglu", norm=lambda rows, _: rows):
    total = 0
    for e in range(EXPERTS):
        hidden = F.linear(x, w1[e], None if b1 is None else b1[e])
        hidden = activation(hidden) if callable(activation) else activate(hidden, activation)
        rows = norm(F.linear(hidden, w2[e], None if b2 is None else b2[e]), choices.new_full(x.shape[:1], e))
        total = total + rows * (routing_weights * (choices == e)).sum(1, keepdim=True)
    return total


def both_passes(function, choices, inputs, **options):
    y = function(choices=choices, **inputs, **options)
    with torch.no_grad():
        unrecorded = function(choices=choices, **inputs, **options)
    return unrecorded, y.detach(), *torch.autograd.grad(y.square().sum(), list(inputs.values()))


@pytest.mark.parametrize("activation", ["swiglu", "clamped_swiglu", "gelu", torch.cos])
@pytest.mark.parametrize(("hidden", "biases"), [(4, False), (16, False), (4, True)])
def test_both_passes_agree_with_a_loop(device, activation, hidden, biases):
    inputs = layer_inputs(device, hidden=hidden, biases=biases, gated=activation in GATES)
    assert_near(*(both_passes(function, *inputs, activation=activation) for function in (gemm.torch.experts, by_loop)))


@pytest.mark.parametrize("tokens", [0, 1, 1400])  # The last is sorted in another way.
def test_any_number_of_tokens(device, tokens):
    inputs = layer_inputs(device, tokens, width=2, hidden=1)
    assert_near(*(both_passes(function, *inputs) for function in (gemm.torch.experts, by_loop)))


def test_a_norm_comes_before_the_weights(device):
    inputs = layer_inputs(device)

    def norm(rows, experts):
        return F.layer_norm(rows, rows.shape[1:]) + experts[:, None]

    assert_near(*(both_passes(function, *inputs, norm=norm) for function in (gemm.torch.experts, by_loop)))


@pytest.mark.parametrize("wanted", ["x", "routing_weights", "w2"])
def test_gradcheck_of_one_input_alone(device, wanted):
    choices, inputs = layer_inputs(device, tokens=3)
    frozen = {name: tensor.detach() for name, tensor in inputs.items()}

    def function(tensor):
        return gemm.torch.experts(choices=choices, **frozen | {wanted: tensor})

    assert torch.autograd.gradcheck(function, inputs[wanted], fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs[wanted], fast_mode=True)


def test_autocast_and_compiling(device):
    choices, inputs = layer_inputs(device, dtype=torch.float32)
    expected = both_passes(by_loop, choices, inputs)
    torch.compiler.reset()
    compiled = torch.compile(gemm.torch.experts, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_near(both_passes(compiled, choices, inputs), expected)
    with torch.autocast(device, torch.bfloat16):
        found = both_passes(gemm.torch.experts, choices, inputs)
    assert found[0].dtype == found[1].dtype == torch.bfloat16
    assert all((one - right).norm() < 0.03 * right.norm() for one, right in zip(found, expected, strict=True))


@pytest.mark.parametrize("tokens", [16, 3000])
def test_a_graph_of_both_passes_gives_the_same_bits(gpu, tokens):
    choices, inputs = layer_inputs(gpu, tokens, width=256, hidden=192, dtype=torch.bfloat16)
    both_passes(gemm.torch.experts, choices, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # A capture fails if the host waits.
        found = both_passes(gemm.torch.experts, choices, inputs)
    choices.copy_(choices.flip(0))
    for _ in range(3):
        graph.replay()
        assert_equal(found, both_passes(gemm.torch.experts, choices, inputs))
    exact = both_passes(by_loop, choices, {name: one.detach().float().requires_grad_() for name, one in inputs.items()})
    assert all((one - right).norm() < 0.02 * right.norm() for one, right in zip(found, exact, strict=True))


def test_wrong_arguments_are_named(device):
    choices, inputs = layer_inputs(device)
    for error, words, changes in [
        (TypeError, "int64 or int32", {"choices": choices.float()}),
        (ValueError, "a row of choices", {"choices": choices[1:]}),
        (ValueError, "routing_weights has shape", {"choices": choices[:, 1:]}),
        (ValueError, "a matrix for each expert", {"w2": inputs["w2"][1:]}),
    ]:
        with pytest.raises(error, match=words):
            gemm.torch.experts(**inputs | {"choices": choices} | changes)


SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "head_dim": 8}
SIZES |= {"num_key_value_heads": 2, "num_experts_per_tok": 2, "intermediate_size": 24, "initializer_range": 0.5}
MODELS = {
    "MixtralForCausalLM": ({"num_local_experts": 4}, "swiglu"),
    "Qwen3MoeForCausalLM": ({"num_experts": 8, "moe_intermediate_size": 16}, "swiglu"),
    "GptOssForCausalLM": ({"num_local_experts": 4}, "clamped_swiglu"),
}


def build(name, device, implementation="eager"):
    kind = getattr(pytest.importorskip("transformers"), name)
    model = kind(kind.config_class(**SIZES, **MODELS[name][0], experts_implementation=implementation)).to(device)
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith("proj_bias"):
            torch.nn.init.normal_(parameter)
    return model


@pytest.fixture
def grouped(monkeypatch):
    """The activation of each grouped product, in order."""
    seen, original = [], native.matmul

    def matmul(*arguments):
        if arguments[4] is not None:
            seen.append(arguments[9])
        return original(*arguments)

    monkeypatch.setattr(native, "matmul", matmul)
    return seen


def assert_alike(model, stock, device):
    tokens = torch.randint(64, (2, 7), device=device)

    def results(model):
        with torch.no_grad():
            logits = model(tokens).logits
        return logits, *torch.autograd.grad(model(tokens, labels=tokens).loss, list(model.parameters()))

    assert_near(results(model), results(stock))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_models_agree_with_their_eager_implementation(device, grouped, name):
    stock, model = build(name, device), build(name, device, "gemm")
    model.load_state_dict(stock.state_dict())
    assert_alike(model, stock, device)
    assert grouped[:2] == [MODELS[name][1], None]


@pytest.mark.slow
def test_accelerate_chooses_it(device, grouped):
    stock = build("GptOssForCausalLM", device)
    stock.model.layers[0].mlp.experts.limit = 2.0  # The library has no such gate, so the module's own is called.
    model = copy.deepcopy(stock)
    assert "model.layers.0.mlp.experts" in gemm.torch.accelerate(model).replaced
    assert_alike(model, stock, device)
    assert grouped[:2] == [None, None]

    stock.model.layers[0].mlp.experts.to(torch.float8_e4m3fn)
    assert "float8" in gemm.torch.accelerate(stock).left["model.layers.0.mlp.experts"]
    assert stock.config._experts_implementation == "eager"


@pytest.mark.slow
def test_on_the_cpu_transformers_multiplies(real_package):
    stock, model = build("MixtralForCausalLM", "cpu"), build("MixtralForCausalLM", "cpu", "gemm")
    model.load_state_dict(stock.state_dict())
    tokens = torch.randint(64, (2, 7))
    assert_near(model(tokens).logits, stock(tokens).logits)


@pytest.mark.slow
def test_a_model_compiles(device):
    model, tokens = build("GptOssForCausalLM", device, "gemm").model.layers[0].mlp, torch.randn(2, 5, 32, device=device)
    torch.compiler.reset()
    with torch.no_grad():
        assert_near(torch.compile(model, fullgraph=True, backend="aot_eager")(tokens), model(tokens))


@pytest.mark.slow
def test_the_flags_of_a_module_are_honoured(device):
    moe = pytest.importorskip("transformers.integrations.moe")
    choices, inputs = layer_inputs(device, gated=False)

    @moe.use_experts_implementation(has_gate=False, has_bias=True, is_transposed=True)
    class Experts(torch.nn.Module):
        def __init__(self, config):
            super().__init__()
            self.up_proj, self.down_proj, self.act_fn = inputs["w1"].mT, inputs["w2"].mT, torch.nn.ReLU()
            self.up_proj_bias, self.down_proj_bias = inputs["b1"], inputs["b2"]

        def _apply_post_expert_norm(self, rows, _experts):
            return rows.softmax(1)

    module = Experts(pytest.importorskip("transformers").PreTrainedConfig(experts_implementation="gemm"))
    module.has_post_expert_norm = True
    expected = by_loop(choices, **inputs, activation="relu", norm=module._apply_post_expert_norm)
    assert_near(module(inputs["x"], choices, inputs["routing_weights"]), expected)


@pytest.mark.slow
def test_transformers_may_be_imported_first():
    pytest.importorskip("transformers.integrations.moe")
    code = "from transformers.integrations import moe; import gemm.torch; moe.ALL_EXPERTS_FUNCTIONS['gemm']"
    subprocess.run([sys.executable, "-c", code], check=True)
