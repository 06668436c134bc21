"""gemm.torch.accelerate."""

import copy
import inspect
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import gemm.torch
from gemm._extension import native
from models import Attention, Block, Gated
from support import assert_equal, assert_near

FUSED = [None, None, "swiglu", None, "gelu", None]  # Block's products: QKV, O, gate and up, down, and the head's two


def accelerated(model):
    """The model, and a copy that is left as it was."""
    stock = copy.deepcopy(model)
    gemm.torch.accelerate(model)
    return model, stock


def test_the_report():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = nn.ModuleDict({"block": Block(), "own": Doubled(4, 4), "patched": nn.Linear(4, 4)})
    model.patched.forward = lambda x: x
    report = gemm.torch.accelerate(model)
    assert len(report.replaced) == 9
    assert report.fused == {
        "block.attention.q+k+v": "one product",
        "block.mlp.gate+up": "swiglu",
        "block.head.0": "gelu",
    }
    assert list(report.left) == ["own", "patched"]
    assert "own: its class is Doubled" in str(report)
    assert type(model.own) is Doubled
    assert gemm.torch.accelerate(model) == report


def test_the_model_looks_the_same():
    model, stock = accelerated(Block())
    assert repr(model) == repr(stock)
    assert isinstance(model.attention, Attention)
    assert inspect.signature(model.attention.forward) == inspect.signature(stock.attention.forward)
    x = torch.randn(2, 3, 16)
    with torch.no_grad():
        assert_near(model(x), stock(x))  # On the CPU, the real package leaves the products to PyTorch.


def test_inference_is_fused(device, products):
    model, stock = accelerated(Block().to(device))
    x = torch.randn(2, 5, 16, device=device)
    with torch.no_grad():
        assert_near(model(x), stock(x))
        assert products == FUSED
        assert_near(model.attention(x, causal=False), stock.attention(x, causal=False))


def test_training_matches(device):
    x = torch.randn(2, 5, 16, device=device)
    results = []
    for model in accelerated(Block().to(device)):
        optimiser = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(2):
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
        with torch.no_grad():
            results.append([model(x), *(parameter.grad for parameter in model.parameters())])
    assert_near(*results)


def test_parameters_and_checkpoints_are_unchanged(device, tmp_path):
    model = Block().to(device)
    model.head[2].bias = model.attention.k.bias
    parameters, state = list(model.parameters()), copy.deepcopy(model.state_dict())
    gemm.torch.accelerate(model)
    assert all(one is other for one, other in zip(parameters, model.parameters(), strict=True))
    assert model.head[2].bias is model.attention.k.bias
    assert list(model.state_dict()) == list(state)
    assert_equal(model.state_dict(), state)
    buffer = io.BytesIO()
    torch.save(model.state_dict(), buffer)
    assert_equal(torch.load(io.BytesIO(buffer.getvalue())), state)
    safetensors = pytest.importorskip("safetensors.torch")
    safetensors.save_model(model, tmp_path / "model.safetensors")
    safetensors.load_model(model, tmp_path / "model.safetensors")
    assert_equal(model.state_dict(), state)


def test_weights_tied_by_their_memory_stay_tied(device):
    model = nn.ModuleList([Gated(), nn.Linear(16, 32)]).to(device)
    model[0].up.weight.data = model[1].weight.data  # away from gate's, since neighbours are fused where they lie
    assert "shares its memory" in gemm.torch.accelerate(model).left["0.gate+up"]
    assert model[1].weight.data_ptr() == model[0].up.weight.data_ptr()


@pytest.mark.parametrize(
    "change",
    [lambda model: model.double(), copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))],
    ids=["cast", "copied", "pickled"],
)
def test_fusion_survives(device, products, change):
    model, stock = map(change, accelerated(Block().to(device)))
    x = torch.randn(2, 5, 16).to(model.mlp.up.weight)
    with torch.inference_mode():
        assert_near(model(x), stock(x))
    assert products == FUSED


def test_a_model_may_move_to_the_gpu_afterwards(gpu, products):
    model, stock = (each.to(gpu) for each in accelerated(Block()))
    x = torch.randn(2, 5, 16, device=gpu)
    with torch.no_grad():
        assert_near(model(x), stock(x))
    assert products == FUSED


def test_a_model_made_in_inference_mode(device, products):
    with torch.inference_mode():
        model = Block().to(device)
    gemm.torch.accelerate(model)
    with torch.inference_mode():
        model(torch.randn(2, 5, 16, device=device))
    assert products == FUSED


def double_output(module):
    module.register_forward_hook(lambda _module, _inputs, output: 2 * output)


LATER_CHANGES = {
    "hook on k": lambda model: double_output(model.attention.k),
    "hook on the gate's activation": lambda model: double_output(model.mlp.act),
    "hook before an activation": lambda model: double_output(model.head[0]),
    "pre-hook": lambda model: model.mlp.up.register_forward_pre_hook(lambda _module, inputs: -inputs[0]),
    "new activation": lambda model: setattr(model.mlp, "act", nn.Tanh()),
    "wrapped layer": lambda model: setattr(model.attention, "v", nn.Sequential(model.attention.v, nn.Tanh())),
    "new weight": lambda model: setattr(model.mlp.up, "weight", nn.Parameter(-model.mlp.up.weight)),
    "weight changed in place": lambda model: model.attention.k.weight.mul_(2),
    "bias removed": lambda model: setattr(model.attention.v, "bias", None),
    "parametrised": lambda model: nn.utils.parametrize.register_parametrization(model.mlp.up, "weight", nn.Tanh()),
    "appended": lambda model: model.head.append(nn.ReLU()),
}


@pytest.mark.parametrize("change", LATER_CHANGES.values(), ids=LATER_CHANGES)
def test_later_changes_are_respected(device, change):
    model, stock = accelerated(Block().to(device))
    x = torch.randn(2, 5, 16, device=device)
    with torch.no_grad():
        change(model)
        change(stock)
        assert_near(model(x), stock(x))


def test_earlier_hooks_are_respected(device):
    model = Gated().to(device)
    double_output(model.up)
    stock = copy.deepcopy(model)
    assert "hook" in gemm.torch.accelerate(model).left["gate+up"]
    x = torch.randn(5, 16, device=device)
    with torch.no_grad():
        assert_near(model(x), stock(x))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(16, 16), nn.Linear(16, 16)


class Functional(Layers):
    def forward(self, x):
        h = self.a(x)
        h = F.gelu(h, approximate="tanh")
        return torch.relu(self.b(h))


class UpFirst(Layers):
    def forward(self, x):
        return self.b(x) * F.gelu(self.a(x))


class Inheriting(UpFirst):
    def forward(self, x):
        return super().forward(F.silu(self.a(x)))


class ReadsTheProduct(Layers):
    def forward(self, x):
        h = self.a(x)
        y = F.relu(h)
        return y + h


class TwoInputs(Layers):
    def forward(self, x):
        y = x + 1
        return F.silu(self.a(x)) * self.b(y)


class NeedsContiguous(Layers):
    def forward(self, x):
        q = self.a(x).view(-1, 8).transpose(0, 1)
        k = self.b(x).view(-1, 8).transpose(0, 1)
        return q + k


class ChangesTheInput(Layers):
    def forward(self, x):
        x = self.a(x).view(2, 5, 1, 16).transpose(1, 2)
        k = self.b(x).view(2, 5, 1, 16).transpose(1, 2)
        return x + k


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Functional, ["gelu_tanh", "relu"]),
        (UpFirst, ["geglu"]),
        (Inheriting, ["silu", None, None]),
        (ReadsTheProduct, [None]),
        (TwoInputs, ["silu", None]),
        (NeedsContiguous, [None, None]),
        (ChangesTheInput, [None, None]),
    ],
)
def test_only_safe_patterns_are_fused(device, products, kind, expected):
    model, stock = accelerated(kind().to(device))
    x = torch.randn(2, 5, 16, device=device)
    with torch.no_grad():
        assert_near(model(x), stock(x))
    assert products == expected


@pytest.mark.parametrize("on_disk", [None, "F.silu"])
def test_a_forward_whose_source_is_missing_or_stale_is_left(tmp_path, on_disk):
    source = "class Model(Layers):\n    def forward(self, x):\n        return F.relu(self.a(x))\n"
    path, names = tmp_path / "model.py", {"Layers": Layers, "F": F}
    if on_disk:
        path.write_text(source.replace("F.relu", on_disk))
    exec(compile(source, path, "exec"), names)
    report = gemm.torch.accelerate(names["Model"]())
    assert (report.replaced, report.fused) == (["a", "b"], {})
    assert "source" in report.left[""]


def test_autocast_and_transforms(device):
    model, stock = accelerated(Block().to(device))
    x = torch.randn(2, 5, 16, device=device)
    with torch.no_grad(), torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(model(x), stock(x), rtol=0.05, atol=0.05)
    assert_near(torch.func.jacrev(model.mlp)(x[0, 0]), torch.func.jacrev(stock.mlp)(x[0, 0]))
    assert_near(torch.fx.symbolic_trace(model.mlp)(x), stock.mlp(x))


@pytest.mark.parametrize("gradients", [False, True])
def test_compiling_has_no_graph_break(device, products, gradients):
    model, stock = accelerated(Block().to(device))
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in (5, 7):
        x = torch.randn(2, tokens, 16, device=device)
        with torch.set_grad_enabled(gradients):
            found, expected = compiled(x), stock(x)
        assert_near(found, expected)
    if gradients:
        assert_near(
            torch.autograd.grad(found.sum(), model.mlp.up.weight),
            torch.autograd.grad(expected.sum(), stock.mlp.up.weight),
        )
    else:
        assert products == FUSED * 2


@pytest.mark.parametrize("strict", [False, True])
def test_a_model_is_traced_without_memory(strict):
    model = Gated().requires_grad_(False)
    gemm.torch.accelerate(model)
    with FakeTensorMode():
        for layer in (model.gate, model.up, model.down):
            for name, parameter in layer.named_parameters():
                setattr(layer, name, nn.Parameter(torch.empty(parameter.shape, device=native.DEVICE), False))
        x = torch.empty(5, 16, device=native.DEVICE)
    graph = torch.export.export(model, (x,), strict=strict).graph
    calls = [str(node.target) for node in graph.nodes if node.op == "call_function"]
    assert calls == ["gemm.stacked_linear.default", "gemm.linear.default"]


def test_a_cuda_graph_of_the_model(gpu):
    model, stock = accelerated(Block().to(gpu))
    x, graph = torch.randn(2, 5, 16, device=gpu), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph):
            y = model(x)
        x.normal_()
        graph.replay()
        assert_near(y, stock(x))
