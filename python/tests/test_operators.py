"""gemm.torch's functions: autograd, autocast, tracing and compiling."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensorMode

import gemm.torch
from support import ACTIVATIONS, GATES, activate, assert_equal, assert_near, integers


def leaves(device, *shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("gradients", [False, True])
def test_opcheck(device, gradients):
    x, weight, bias, residual, other = (
        t.requires_grad_(gradients)
        for t in leaves(device, (2, 5, 8), (6, 8), (6,), (2, 5, 3), (6, 8), dtype=torch.float32)
    )
    torch.library.opcheck(torch.ops.gemm.linear.default, (x, weight, bias, "swiglu", residual))
    torch.library.opcheck(torch.ops.gemm.matmul.default, (x, weight.detach().T), {"c": bias, "alpha": 0.5, "beta": 2})
    torch.library.opcheck(torch.ops.gemm.stacked_linear.default, (x, [weight, other], [], "geglu"))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradcheck_of_linear(device, activation):
    inputs = leaves(device, (2, 2, 3), (4, 3), (4,), (2, 2 if activation in GATES else 4))

    def function(x, weight, bias, residual):
        return gemm.torch.linear(x, weight, bias, activation, residual)

    assert_near(function(*inputs), activate(F.linear(*inputs[:3]), activation) + inputs[3])
    assert torch.autograd.gradcheck(function, inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "shapes", [((2, 3), (3, 2)), ((3,), (3,)), ((3,), (2, 3, 2)), ((2, 2, 3), (3,)), ((2, 1, 2, 3), (2, 3, 1))]
)
def test_gradcheck_of_matmul(device, shapes, dtype):
    a, b = leaves(device, *shapes, dtype=dtype)
    inputs = [a, b, *leaves(device, (a @ b).shape, dtype=dtype)]
    alpha = 2 - 1j if dtype.is_complex else 2

    def function(a, b, c):
        return gemm.torch.matmul(a, b, c=c, alpha=alpha, beta=alpha / 4)

    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("activation", [None, "gelu", "swiglu"])
def test_recording_does_not_change_the_formula(device, activation):
    shapes = (4, 8), (8, 6), (4,), (1, 6), (4, 1), (4, 1), (4, 1)
    a, b, *rest = leaves(device, *shapes, dtype=torch.float32)
    options = dict(zip(("a_scale", "b_scale", "bias", "c", "residual"), rest, strict=True))
    recorded = gemm.torch.matmul(a, b, alpha=0.5, beta=2, activation=activation, **options)
    with torch.no_grad():
        assert_near(recorded, gemm.torch.matmul(a, b, alpha=0.5, beta=2, activation=activation, **options))
    assert all(gradient.any() for gradient in torch.autograd.grad(recorded.sum(), [a, b, *rest]))


def test_mlp(device):
    x, w1, b1, w2, b2 = inputs = leaves(device, (3, 4), (6, 4), (6,), (2, 6), (2,))
    assert_near(gemm.torch.mlp(*inputs), F.linear(F.gelu(F.linear(x, w1, b1)), w2, b2))
    assert torch.autograd.gradcheck(gemm.torch.mlp, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "loss", [lambda y: y.sum(), lambda y: torch.cat([y, 2 * y], -1).mul(3).sum(), lambda y: y.mT.sum(0)[1].sum()]
)
def test_autocast_and_strided_gradients(device, loss):
    x = integers(2, 5, 16, device=device).requires_grad_()
    weight, bias = (integers(*shape, device=device, dtype=torch.bfloat16).requires_grad_() for shape in ((8, 16), (8,)))
    results = []
    for function in (gemm.torch.linear, F.linear):
        with torch.autocast(device, torch.bfloat16):
            y = function(x, weight, bias)
        results.append([y, *torch.autograd.grad(loss(y), [x, weight, bias])])
    assert_equal(*results)
    assert results[0][2].is_contiguous()


def test_autocast_keeps_a_wide_residual_and_leaves_f64(device):
    a, residual = integers(8, 8, device=device), torch.randn(8, 8, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert_equal(gemm.torch.linear(a, a, residual=residual), F.linear(a, a) + residual)
        assert_equal(gemm.torch.matmul(a, a, c=a, beta=1), torch.addmm(a, a, a))
        assert gemm.torch.matmul(a.double(), a.double()).dtype == torch.float64


def test_tf32_follows_pytorchs_setting(gpu):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("needs Ampere")
    a, identity = torch.full((64, 64), 1 + 2**-20, device=gpu), torch.eye(64, device=gpu)
    assert_equal(gemm.torch.linear(a, identity), a)
    torch.set_float32_matmul_precision("high")
    try:
        assert gemm.torch.linear(a, identity).eq(1).all()
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("gradients", [False, True])
def test_shapes_do_not_freeze(device, backend, gradients):
    weight, bias = (integers(*shape, device=device).requires_grad_(gradients) for shape in ((24, 16), (24,)))

    def function(x):
        return gemm.torch.matmul(gemm.torch.linear(x, weight, bias, "relu"), weight, alpha=0.5)

    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for m in (512, 1, 3, 255, 257):
        x = integers(m, 16, device=device)
        found, expected = compiled(x), 0.5 * F.linear(x, weight, bias).relu() @ weight
        assert_equal(found, expected)
        assert found.stride() == function(x).stride()
        if gradients:
            assert_equal(*(torch.autograd.grad(y.sum(), [weight, bias]) for y in (found, expected)))
    assert counter.frame_count <= 2  # PyTorch always gives a size of 1 a graph of its own.


@pytest.mark.slow
def test_inductors_cuda_graphs(gpu):
    weight = integers(32, 32, device=gpu)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: gemm.torch.linear(x, weight), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = integers(8, 32, device=gpu)
        assert_equal(compiled(x), x @ weight.T)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_tracer_sees_the_product(device):
    a, b = integers(4, 4, device=device), integers(4, 4, device=device)
    traced = torch.jit.trace(lambda x, weight: gemm.torch.linear(x, weight), (a, a))
    assert_equal(traced(b, a), b @ a.T)


def test_transforms_are_refused(device):
    a = integers(4, 4, device=device)
    with pytest.raises(RuntimeError, match=r"no rules for torch\.func"):
        torch.func.jvp(lambda x: gemm.torch.linear(x, a), (a,), (a,))


@pytest.mark.parametrize("fake", [False, True])
def test_shapes_without_memory(fake):
    with FakeTensorMode() if fake else torch.enable_grad():

        def empty(*shape, dtype=torch.bfloat16):
            return torch.empty(shape, dtype=dtype, device="cuda" if fake else "meta")

        y = gemm.torch.linear(empty(2, 3, 8), empty(12, 8), activation="swiglu")
        assert (y.shape, y.dtype, y.device) == ((2, 3, 6), torch.bfloat16, empty().device)
        d = gemm.torch.matmul(empty(8, dtype=torch.int8), empty(5, 1, 8, 4, dtype=torch.int8))
        assert (d.shape, d.dtype) == ((5, 1, 4), torch.int32)
        with pytest.raises(ValueError, match="K is 7"):
            gemm.torch.matmul(empty(3, 8), empty(7, 3))
        with pytest.raises(ValueError, match="activation is 'tanh'"):
            gemm.torch.linear(empty(3, 8), empty(3, 8), activation="tanh")


def test_export_holds_the_operator():
    class Model(torch.nn.Module):
        def forward(self, x, weight):
            return gemm.torch.linear(x, weight, activation="gelu")

    program = torch.export.export(Model(), (torch.ones(3, 4), torch.ones(5, 4)))
    assert [node.target for node in program.graph.nodes if node.op == "call_function"] == [
        torch.ops.gemm.linear.default
    ]
