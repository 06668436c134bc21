"""gemm.matmul, gemm.linear and gemm.explain on PyTorch's tensors."""

import random

import pytest
import torch
import torch.nn.functional as F

import gemm
from support import ACTIVATIONS, GATES, activate, assert_equal, assert_near, integers


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 3)),
        ((7,), (7,)),
        ((7,), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 5, 7), (7,)),
        ((2, 3, 5, 7), (7, 4)),
        ((5, 7), (2, 3, 7, 4)),
        ((2, 3, 5, 7), (2, 3, 7, 4)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((20, 1, 2, 3), (19, 3, 2)),
        ((0, 7), (7, 3)),
        ((5, 0), (0, 3)),
        ((5, 7), (7, 0)),
        ((2, 0, 5, 7), (1, 7, 3)),
    ],
)
def test_shapes_are_as_in_torch(device, left, right):
    a, b = integers(*left, device=device), integers(*right, device=device)
    result = gemm.matmul(a, b)
    assert_equal(result, a @ b)
    assert result.is_contiguous()


def scrambled(dice, shape, device):
    """A tensor of this shape, with its dimensions in any order in memory, and some strided, padded or expanded."""
    styles = [dice.choice(["plain"] * 4 + ["strided", "padded", "expanded"]) for _ in shape]
    sizes = [
        {"plain": n, "strided": 2 * n, "padded": n + 1, "expanded": 1}[s] for n, s in zip(shape, styles, strict=True)
    ]
    order = dice.sample(range(len(shape)), len(shape)) if dice.random() < 0.5 else list(range(len(shape)))
    tensor = integers(*(sizes[i] for i in order), device=device).permute([order.index(i) for i in range(len(shape))])
    cuts = {"strided": slice(None, None, 2), "padded": slice(1, None)}
    return tensor[tuple(cuts.get(style, slice(None)) for style in styles)].expand(shape)


def test_random_strides_and_broadcasts(device):
    for seed in range(400):
        dice = random.Random(seed)
        batch = [dice.choice([1, 2, 3, 5]) for _ in range(dice.randrange(5))]
        m, n, k = (dice.choice([1, 2, 4, 5]) for _ in range(3))

        def draw(*matrix, dice=dice, batch=batch):
            own = [dice.choice([1, extent, extent]) for extent in batch][dice.choice([0, 0, 1, len(batch)]) :]
            return scrambled(dice, (*own, *matrix), device)

        a, b = draw(m, k), draw(k, n)
        expected = a @ b
        batch[:] = expected.shape[:-2]
        options = {}
        for name, matrix in (("a_scale", (m, 1)), ("b_scale", (1, n))):
            if dice.random() < 0.3:
                options[name] = draw(*matrix)
                expected = expected * options[name]
        for name, matrix in (
            ("bias", dice.choice([(1, n), (m, 1)])),
            ("c", (dice.choice([1, m]), dice.choice([1, n]))),
            ("residual", (m, n)),
        ):
            if dice.random() < 0.4:
                options[name] = draw(*matrix)
                expected = expected + options[name]
        if dice.random() < 0.3 and 0 not in (out := scrambled(dice, expected.shape, device)).stride():
            options["out"] = out
        layouts = {name: (tuple(t.shape), t.stride()) for name, t in {"a": a, "b": b, **options}.items()}
        try:
            result = gemm.matmul(a, b, beta=int("c" in options), **options)
        except (ValueError, TypeError, RuntimeError) as error:
            pytest.fail(f"seed {seed}: {error}: {layouts}")
        assert torch.equal(result, expected), f"seed {seed}: {layouts}"
        assert result is options.get("out", result)


def test_only_what_no_view_expresses_is_copied(device):
    x, b = integers(4, 6, 32, device=device), integers(16, 8, device=device)
    views = [x[..., :16], x[:, :1, 3:19], x[0, :1, :16].expand(6, 16), x.flatten().unfold(0, 16, 2), x[:, :3, :16]]
    for a in views:
        assert "copied" not in gemm.explain(a, b.T.contiguous().T)
        assert_equal(gemm.matmul(a, b), a @ b)
    assert gemm.explain(x[..., ::2], b).endswith("strides: a")
    heads = x.view(4, 6, 2, 16).transpose(1, 2)
    assert "4 batches, in each of 2 calls" in gemm.explain(heads, heads.mT)
    assert "copied" not in gemm.explain(heads, heads.mT)


def test_batches_that_share_b_become_rows(device):
    x, b = integers(4, 6, 16, device=device), integers(16, 8, device=device)
    assert gemm.explain(x, b).startswith("M 24, N 8, K 16\n")
    assert gemm.explain(x[:, -1:], b).startswith("M 4, N 8, K 16\n")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_residual_follows_the_activation(device, activation):
    x, weight, bias = (torch.randn(shape, device=device) for shape in ((2, 5, 24), (16, 24), (16,)))
    residual = torch.randn(2, 5, 8 if activation in GATES else 16, device=device)
    expected = activate(F.linear(x, weight, bias), activation) + residual
    assert_near(gemm.linear(x, weight, bias, activation, residual), expected)
    assert_near(gemm.matmul(x, weight.T, bias=bias, activation=activation, residual=residual), expected)


def test_linear_copies_a_weight_that_has_no_unit_stride(device):
    x, weight = integers(3, 4, device=device), integers(10, 8, device=device)[::2, ::2]
    assert_equal(gemm.linear(x, weight), x @ weight.T)
    assert_equal(gemm.linear(x[0], weight[0]), x[0] @ weight[0])


def test_accumulating_in_place(device):
    a, b, d = (integers(8, 8, device=device) for _ in range(3))
    expected, version = 2 * (a @ b) - d, d._version
    assert gemm.matmul(a, b, out=d, c=d, alpha=2, beta=-1) is d
    assert_equal(d, expected)
    assert d._version > version  # so that autograd notices if it had saved d


def test_scales_may_be_flat(device):
    a, b, rows, columns = (integers(*shape, device=device) for shape in ((4, 8), (8, 4), (4,), (4,)))
    assert_equal(gemm.matmul(a, b, a_scale=rows, b_scale=columns), rows[:, None] * (a @ b) * columns)
    assert_equal(gemm.matmul(a, b, a_scale=rows[0]), rows[0] * (a @ b))


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "result"),
    [
        *((dtype, None, dtype) for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.complex128)),
        (torch.bfloat16, torch.float32, torch.float32),
        (torch.int8, None, torch.int32),
        (torch.float8_e4m3fn, None, torch.bfloat16),
        (torch.float8_e5m2, torch.float16, torch.float16),
    ],
)
def test_dtypes(device, dtype, out_dtype, result):
    if dtype.itemsize == 1 and device == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs sm89 or later")
    a, b = integers(9, 16, device=device), integers(16, 5, device=device)
    assert_equal(gemm.matmul(a.to(dtype), b.to(dtype), out_dtype=out_dtype), (a @ b).to(result))


def test_lazy_conjugates_and_negations(device):
    a, b, c = (torch.randn(4, 4, dtype=torch.complex64, device=device) for _ in range(3))
    assert_near(gemm.matmul(a.mH, b.conj(), c=c.conj(), alpha=1j, beta=2), 1j * (a.mH @ b.conj()) + 2 * c.conj())
    assert "copied" not in gemm.explain(a.mH, b.conj())
    column = a.conj().imag[:, :1]
    assert column.is_neg()
    assert_near(gemm.matmul(b.real.contiguous(), column), b.real @ column)


def test_tuning_options_reach_the_library(device):
    a, b = (
        integers(16, 2048, device=device, dtype=torch.float16),
        integers(2048, 16, device=device, dtype=torch.float16),
    )
    workspace = torch.empty(1 << 20, dtype=torch.uint8, device=device)
    result = gemm.matmul(a, b, split_k=4, reduction="parallel", workspace=workspace, out_dtype=torch.float32)
    assert_equal(result, a.float() @ b.float())
    assert_equal(gemm.matmul(a.float(), b.float(), precision="tf32", batch_invariant=True, max_sms=8), result)
    assert_equal(gemm.matmul(a.float(), b.float(), precision="split"), result)
    with pytest.raises(ValueError, match="split_precision is for f32 and c32"):
        gemm.matmul(a, b, precision="split")
    with pytest.raises(ValueError, match="stream_k makes its own cuts"):
        gemm.matmul(a, b, split_k=2, reduction="stream_k")


def test_a_gradient_is_never_dropped(device):
    x, weight = integers(3, 4, device=device), integers(5, 4, device=device).requires_grad_()
    (gemm.linear(x, weight) + gemm.matmul(x, weight.T)).sum().backward()
    assert_equal(weight.grad, 2 * x.sum(0).expand(5, 4))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: {"b": t(5, 6)}, ValueError, r"a has shape \(3, 4\), so K is 4, but b's K is 5"),
        (lambda t: {"a": t(2, 3, 4), "b": t(3, 4, 6)}, ValueError, "do not broadcast"),
        (lambda t: {"a": t(())}, ValueError, "a has no dimensions"),
        (lambda t: {"a": t(*[1] * 16, 4)}, ValueError, "the limit is 16"),
        (lambda t: {"b": None}, TypeError, "b is None"),
        (lambda t: {"b": [[1.0]]}, TypeError, "b is a <class 'list'>"),
        (lambda t: {"b": t(4, 6).half()}, TypeError, "A is f32 and B is f16"),
        (lambda t: {"b": t(4, 6).long()}, TypeError, "b's dtype is torch.int64"),
        (lambda t: {"out": t(6, 3)}, ValueError, r"out has shape \(6, 3\), but the result has shape \(3, 6\)"),
        (lambda t: {"out_dtype": torch.float16}, TypeError, "out_dtype is torch.float16"),
        (lambda t: {"bias": t(5)}, ValueError, r"bias has shape \(5,\)"),
        (lambda t: {"bias": t(3, 6)}, ValueError, "a row or a column"),
        (lambda t: {"residual": t(2, 3, 6)}, ValueError, "residual has shape"),
        (lambda t: {"a_scale": t(3, 2)}, ValueError, "a_scale has shape"),
        (lambda t: {"beta": 1}, ValueError, "there is no C"),
        (lambda t: {"alpha": t(())}, TypeError, "alpha is a <class 'torch.Tensor'>"),
        (lambda t: {"activation": "tanh"}, ValueError, "activation is 'tanh': it must be one of None, 'relu'"),
        (lambda t: {"activation": "swiglu", "b": t(4, 5)}, ValueError, "two equal halves"),
        (lambda t: {"precision": "high"}, ValueError, "precision is 'high'"),
        (lambda t: {"split_k": 1 << 40}, ValueError, "split_k is 1099511627776"),
        (lambda t: {"colour": 1}, TypeError, "colour"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(device, change, error, message):
    def ones(*shape):
        return torch.ones(*shape, device=device)

    arguments = {"a": ones(3, 4), "b": ones(4, 6), "out": ones(3, 6)} | change(ones)
    with pytest.raises(error, match=message):
        gemm.matmul(**arguments)
    assert arguments["out"].eq(1).all()


def test_out_may_not_be_an_operand(device):
    a = torch.ones(4, 4, device=device)
    with pytest.raises(ValueError, match="D overlaps A"):
        gemm.matmul(a, a.clone(), out=a)


def test_host_memory_is_refused(real_package):
    with pytest.raises(ValueError, match="a is not on a CUDA GPU"):
        gemm.matmul(torch.ones(2, 2), torch.ones(2, 2))
