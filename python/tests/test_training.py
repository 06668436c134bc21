"""The options for training, and the backward passes that use them."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gemm
import gemm.torch
from gemm._extension import native
from models import Block, Gated
from support import ACTIVATIONS, GATES, activate, assert_equal, assert_near, integers


@pytest.fixture
def fused(monkeypatch):
    """The options for training of each product that has any, in order."""
    seen, original = [], native.linear

    def linear(*arguments):
        result, training = original(*arguments), arguments[7]
        if result is not None and training and (given := [k for k, v in training._asdict().items() if v is not None]):
            seen.append((arguments[4], *given))
        return result

    monkeypatch.setattr(native, "linear", linear)
    return seen


def mlp_inputs(device, activation, dtype=torch.float64, rows=(2, 3), width=4, hidden=8):
    shapes = (*rows, width), (hidden, width), (hidden,), (width, hidden // (2 if activation in GATES else 1)), (width,)
    return [torch.randn(shape, device=device).div(shape[-1] ** 0.5).to(dtype).requires_grad_() for shape in shapes]


def stock_mlp(x, w1, b1, w2, b2, activation):
    return F.linear(activate(F.linear(x, w1, b1), activation), w2, b2)


@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_the_values_before_the_activation_and_the_gradient(device, activation):
    a, b, bias = torch.randn(2, 5, 8, device=device), torch.randn(8, 16, device=device), torch.randn(16, device=device)
    kept = torch.empty(2, 5, 16, device=device)
    hidden = gemm.matmul(a, b, bias=bias, activation=activation, pre_activation=kept)
    assert_near(kept, a @ b + bias)
    assert_near(hidden, activate(kept, activation))

    weight = torch.randn(8, hidden.shape[-1], device=device)
    found = gemm.matmul(a, weight, activation=activation, gradient_at=kept)
    kept.requires_grad_()
    assert_near(found, torch.autograd.grad(activate(kept, activation), kept, a @ weight)[0])


def test_sums_and_amax(device):
    a, b = integers(40, 8, device=device), integers(8, 24, device=device)
    amax = torch.empty((), device=device)
    for sums, side in ((torch.empty(48, device=device)[::2], 0), (torch.empty(40, 1, device=device), 1)):
        gemm.matmul(a, b, sums=sums, amax=amax)
        assert_equal(sums.flatten(), (a @ b).sum(side))
        assert_equal(amax, (a @ b).abs().max())
    gemm.matmul(a.view(5, 8, 8), b.expand(5, 8, 24).clone(), alpha=2, amax=amax)
    assert_equal(amax, 2 * (a @ b).abs().max())


def test_wrong_options_are_named(device):
    a, row = torch.ones(4, 4, device=device), torch.zeros(4, device=device)
    for error, words, operand, options in [
        (ValueError, "pre_activation has shape", a, {"pre_activation": row}),
        (ValueError, "pre_activation must be writable", a, {"pre_activation": a.repeat(2, 2)[::2, ::2]}),
        (ValueError, "no activation", a, {"gradient_at": a}),
        (ValueError, "must be a row or a column", a, {"sums": a.clone()}),
        (ValueError, "sums is 1 x 3", a, {"sums": row[:3]}),
        (ValueError, "no batch dimensions", a.expand(2, 4, 4), {"sums": row}),
        (ValueError, "amax is 1 x 4", a, {"amax": row}),
        (TypeError, "sums cannot be used with tensors that need gradients", a.clone().requires_grad_(), {"sums": row}),
    ]:
        with pytest.raises(error, match=words):
            gemm.matmul(operand, a, **options)
    assert not row.any()


@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_an_mlp_is_fused_in_both_passes(device, fused, activation):
    inputs = mlp_inputs(device, activation)
    upstream = torch.randn_like(inputs[0])
    assert_near(*(torch.autograd.grad(f(*inputs, activation), inputs, upstream) for f in (gemm.torch.mlp, stock_mlp)))
    forward = [] if activation == "relu" else [(activation, "pre_activation")]
    assert fused == [*forward, (activation, "gradient_at", "sums")]

    def function(*arguments):
        return gemm.torch.mlp(*arguments, activation)

    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("wanted", range(5))
@pytest.mark.parametrize("rows", [(), (0,), (3,)])
def test_any_one_gradient_alone(device, wanted, rows):
    inputs = [one.requires_grad_(index == wanted) for index, one in enumerate(mlp_inputs(device, "swiglu", rows=rows))]
    assert_near(*(torch.autograd.grad(f(*inputs, "swiglu").sum(), inputs[wanted]) for f in (gemm.torch.mlp, stock_mlp)))


def test_second_gradients_of_weights_that_are_used_twice(device):
    x, *parameters = mlp_inputs(device, "gelu")

    def twice(*parameters):
        return gemm.torch.mlp(gemm.torch.mlp(x, *parameters), *parameters)

    assert torch.autograd.gradgradcheck(twice, parameters, fast_mode=True)
    loss = twice(*parameters).sum()
    assert_near(
        *(torch.autograd.grad(loss, parameters, retain_graph=True, create_graph=keep) for keep in (True, False))
    )


@pytest.mark.parametrize("activation", ["gelu", "swiglu"])
def test_opcheck(device, activation):
    x, w1, b1, w2, b2 = mlp_inputs(device, activation, torch.float32)
    torch.library.opcheck(torch.ops.gemm.mlp.default, (x, [w1], [b1], activation, w2, b2))
    x, w1, b1, w2 = (one.detach() for one in (x.flatten(0, 1), w1, b1, w2))
    torch.library.opcheck(torch.ops.gemm.linear_keeping.default, (x, list(w1.chunk(2)), [], activation, None))
    torch.library.opcheck(torch.ops.gemm.linear_backward.default, (x, [w2], activation, x @ w1.T, x.dtype))


class InSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        x = self.up(x)
        x = F.gelu(x, approximate="tanh")
        x = self.down(x)
        return x + 1


class ReadsTheHidden(InSteps):
    def forward(self, x):
        hidden = F.silu(self.up(x))
        x = self.down(hidden)
        return x + hidden.square().mean()


def gradients(model, x, autocast=False):
    x = x.clone().requires_grad_()
    with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast):
        loss = model(x).float().square().mean()
    return torch.autograd.grad(loss, [x, *model.parameters()])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (InSteps, [("gelu_tanh", "pre_activation"), ("gelu_tanh", "gradient_at", "sums")]),
        (ReadsTheHidden, [("silu", "pre_activation")]),
        (
            Block,
            [
                ("swiglu", "pre_activation"),
                ("gelu", "pre_activation"),
                ("gelu", "gradient_at", "sums"),
                ("swiglu", "gradient_at"),
            ],
        ),
    ],
)
def test_accelerate_fuses_training(device, fused, kind, expected, compiled):
    model, stock = with_stock(device, kind)
    if compiled:
        torch.compiler.reset()
        model.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(2, 5, 16, device=device)
    assert_near(gradients(model, x), gradients(stock, x))
    assert fused == expected


def with_stock(device, kind):
    stock = kind().to(device)
    model = copy.deepcopy(stock)
    gemm.torch.accelerate(model)
    return model, stock


def test_inputs_whose_batches_no_stride_walks(device):
    x = torch.randn(2, 3, 4, 16, device=device).transpose(1, 2)
    assert_near(*(gradients(model, x) for model in with_stock(device, InSteps)))


@pytest.mark.parametrize("kind", [InSteps, Gated])
def test_frozen_layers_do_not_save_their_input(device, kind):
    x = torch.randn(4, 16, device=device, requires_grad=True)
    results = []
    for model in with_stock(device, kind):
        h = x * 1
        h += model.requires_grad_(False)(h)
        results.append(torch.autograd.grad(h.sum(), x))
    assert_near(*results)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [InSteps, Gated, ReadsTheHidden])
def test_batched_backward_passes(device, kind):
    model, stock = with_stock(device, kind)
    x = torch.randn(16, device=device, requires_grad=True)
    expected, y = torch.autograd.functional.jacobian(stock, x), model(x)
    assert_near(torch.autograd.functional.jacobian(model, x, vectorize=True), expected)
    rows = torch.vmap(lambda row: torch.autograd.grad(y, x, row, retain_graph=True)[0])
    assert_near(rows(torch.eye(16, device=device)), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", [InSteps, Gated])
def test_the_older_tracer_takes_an_mlp(device, kind):
    model, stock = with_stock(device, kind)
    x = torch.randn(2, 16, device=device)
    assert_near(torch.jit.trace(model, -x)(x), stock(x))


def test_a_wide_bias_gets_a_wide_gradient(device):
    x, weight = torch.zeros(128, 8, device=device).half(), torch.eye(8, device=device).half()
    b1, b2 = (torch.full((8,), 8.0, device=device, requires_grad=True) for _ in range(2))
    for y in (
        gemm.torch.mlp(x, weight, b1, weight, b2),
        gemm.torch.linear(gemm.torch.linear(x, weight, b1, "gelu"), weight, b2),
    ):
        assert all(one.eq(2**17).all() for one in torch.autograd.grad(y, [b1, b2], torch.full_like(y, 1024)))


@pytest.mark.parametrize("rows", [(0,), (3, 0), (1,), (4, 8), (3, 11)])
def test_the_gradients_of_a_16_bit_layer(device, rows):
    inputs = [
        integers(*shape, device=device, dtype=torch.float16).requires_grad_() for shape in ((*rows, 8), (5, 8), (5,))
    ]
    upstream = integers(*rows, 5, device=device, dtype=torch.float16)
    assert_equal(*(torch.autograd.grad(f(*inputs), inputs, upstream) for f in (gemm.torch.linear, F.linear)))


def test_a_backward_hook_is_respected(device):
    stock = Gated().to(device)
    stock.down.register_full_backward_hook(lambda _module, inputs, _outputs: (2 * inputs[0],))
    model = copy.deepcopy(stock)
    gemm.torch.accelerate(model)
    x = torch.randn(5, 16, device=device)
    assert_near(gradients(model, x), gradients(stock, x))


@pytest.mark.parametrize("kind", [InSteps, Gated])
def test_under_autocast_the_errors_are_no_larger_than_stocks(device, fused, kind):
    model, stock = with_stock(device, kind)
    x = torch.randn(512, 16, device=device)
    exact = gradients(stock, x)

    def error(module):
        return sum(
            (one - right).norm() / right.norm() for one, right in zip(gradients(module, x, True), exact, strict=True)
        )

    assert error(model) <= error(stock)
    assert len(fused) == 2


def test_a_training_step_can_be_captured(gpu):
    inputs = mlp_inputs(gpu, "gelu", torch.bfloat16, rows=(300,), width=128, hidden=512)

    def step():
        return torch.autograd.grad(gemm.torch.mlp(*inputs).float().square().sum(), inputs)

    expected = step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step()
    graph.replay()
    assert_equal(found, expected)
