"""fp8 with scales in blocks, against PyTorch's product of the dequantised operands."""

import itertools

import pytest
import torch

import gemm
import gemm.torch
from gemm._call import Call
from support import activate, assert_equal, integers

E4M3, F32 = torch.float8_e4m3fn, torch.float32
BLOCKS = [(1, 128), (128, 1), (128, 128)]


def spread(scales, shape, block):
    rows = scales.repeat_interleave(block[0], -2)[..., : shape[-2], :]
    return rows.repeat_interleave(block[1], -1)[..., : shape[-1]]


def operand(*shape, block, device, dtype=E4M3):
    """Small whole numbers, scales of 1, 2 or 4, and their product. Sums of those are exact in any order."""
    values = integers(*shape, device=device)
    counts = (-(-extent // side) for extent, side in zip(shape[-2:], block, strict=True))
    scales = 2.0 ** torch.randint(3, (*shape[:-2], *counts)).to(device)
    return values.to(dtype), scales, (values * spread(scales, shape, block)).double()


def quantized(x, block):
    """By the definition, on the host, where PyTorch divides exactly."""
    x = x.float().cpu()
    padded = torch.nn.functional.pad(x.abs(), (0, -x.shape[-1] % block[1], 0, -x.shape[-2] % block[0]))
    largest = padded.unflatten(-1, (-1, block[1])).unflatten(-3, (-1, block[0])).amax((-1, -3))
    scales = (largest / 448).clamp(min=2.0**-126)
    return (x / spread(scales, x.shape, block)).to(E4M3), scales


def assert_quantized(values, scales, x, block=(1, 128)):
    expected_values, expected_scales = quantized(x, block)
    assert values.dtype == E4M3
    assert_equal(scales.cpu(), expected_scales)
    assert_equal(values.float().cpu(), expected_values.float())


def by_columns(array):
    return array.mT.contiguous().mT


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 129), (3, 136, 192), (130, 257, 100), (70, 300, 641)])
@pytest.mark.parametrize("of_a", [(1, 128), (128, 128)])
@pytest.mark.parametrize("of_b", [(128, 128), (128, 1)])
def test_any_size_and_either_order(device, m, n, k, of_a, of_b):
    a, a_scale, left = operand(m, k, block=of_a, device=device)
    b, b_scale, right = operand(k, n, block=of_b, device=device)
    for order in (torch.Tensor.contiguous, by_columns):
        found = gemm.matmul(a, order(b), a_scale=order(a_scale), b_scale=order(b_scale), out_dtype=F32)
        assert_equal(found.double(), left @ right)


def test_e5m2(device):
    a, a_scale, left = operand(40, 256, block=(1, 128), device=device, dtype=torch.float8_e5m2)
    b, b_scale, right = operand(256, 200, block=(128, 128), device=device)
    assert_equal(gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype=F32).double(), left @ right)


@pytest.mark.parametrize("of_a", [(1, 128), (128, 128)])
@pytest.mark.parametrize(("a_batch", "b_batch"), [((2, 3), ()), ((), (3,)), ((3,), (3,)), ((2, 1), (3,))])
def test_batches_broadcast(device, of_a, a_batch, b_batch):
    a, a_scale, left = operand(*a_batch, 130, 200, block=of_a, device=device)
    b, b_scale, right = operand(*b_batch, 200, 24, block=(128, 128), device=device)
    assert_equal(gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype=F32).double(), left @ right)


@pytest.mark.parametrize("of_b", [(128, 128), (128, 1)])
def test_a_matrix_of_scales_serves_every_group(device, of_b):
    """There are as many groups as blocks of K, so b_scale could be mistaken for a row for each group."""
    a, a_scale, left = operand(8, 512, block=(1, 128), device=device)
    b, b_scale, right = operand(512, 256, block=of_b, device=device)
    ends = torch.tensor([2, 4, 6, 8], dtype=torch.int32, device=device)
    many_a, many_b = a.expand(4, -1, -1), b.expand(4, -1, -1)
    options = {"a_scale": a_scale, "b_scale": b_scale, "out_dtype": F32}
    assert_equal(gemm.grouped_matmul(a, many_b, ends, **options).double(), left @ right)
    assert_equal(gemm.grouped_matmul(many_a, b, ends * 32, **options).double(), left @ right)
    assert_equal(gemm.grouped_matmul(many_a, many_b, **options).double(), (left @ right).expand(4, -1, -1))


def test_when_k_is_one_block_each_group_may_have_a_vector_of_scales(device):
    a, a_scale, left = operand(2, 300, 16, block=(128, 128), device=device)
    b, b_scale, right = operand(2, 16, 8, block=(128, 1), device=device)
    found = gemm.grouped_matmul(a, b, a_scale=a_scale[..., 0], b_scale=b_scale[:, 0], out_dtype=F32)
    assert_equal(found.double(), left @ right)


def test_a_column_that_could_follow_either_order_of_gathered_rows_is_refused(device):
    a, a_scale, left = operand(6, 128, block=(1, 128), device=device)
    b, b_scale, right = operand(1, 128, 8, block=(128, 128), device=device)
    ends, gather = (torch.tensor(values, dtype=torch.int32, device=device) for values in ([6], [5, 3, 1, 0, 2, 4]))
    with pytest.raises(ValueError, match="fits both a's rows and the result's"):
        gemm.grouped_matmul(a, b, ends, gather, a_scale=a_scale, b_scale=b_scale)
    found = gemm.grouped_matmul(a, b, ends, gather, a_scale=a_scale[gather, 0], b_scale=b_scale, out_dtype=F32)
    assert_equal(found.double(), left[gather] @ right[0])


def test_a_scale_may_repeat_along_k(device):
    a, a_scale, left = operand(5, 300, block=(1, 128), device=device)
    b, scale = integers(300, 140, device=device), torch.tensor(2.0, device=device)
    found = gemm.matmul(a, b.to(E4M3), a_scale=a_scale, b_scale=scale, out_dtype=F32)
    assert_equal(found.double(), 2 * left @ b.double())


@pytest.mark.parametrize("k", [128, 300])
def test_a_vector(device, k):
    a, a_scale, left = operand(1, k, block=(1, 128), device=device)
    b, b_scale, right = operand(k, 140, block=(128, 128), device=device)
    assert_equal(gemm.matmul(a[0], b, a_scale=a_scale[0], b_scale=b_scale, out_dtype=F32).double(), (left @ right)[0])


@pytest.mark.parametrize("k", [100, 300])
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("of_b", [(128, 128), (128, 1)])
def test_groups(device, k, gathers, of_b):
    a, a_scale, left = operand(160 if gathers else 150, k, block=(1, 128), device=device)
    b, b_scale, right = operand(4, k, 136, block=of_b, device=device)
    ends = [3, 3, 140, 147]
    gather = torch.randperm(160)[:150].to(device, torch.int32) if gathers else None
    left = left[gather] if gathers else left
    expected = torch.zeros(150, 136, dtype=torch.float64, device=device)
    for group, (begin, end) in enumerate(itertools.pairwise([0, *ends])):
        expected[begin:end] = left[begin:end] @ right[group]
    indices = torch.tensor(ends, dtype=torch.int32, device=device)
    found = gemm.grouped_matmul(a, b, indices, gather, a_scale=a_scale, b_scale=b_scale, out_dtype=F32)
    assert_equal(found.double(), expected)
    if k > 128:
        turned = gemm.grouped_matmul(b.mT, a.T, indices, gather, a_scale=b_scale.mT, b_scale=a_scale.T, out_dtype=F32)
        assert_equal(turned.double(), expected.T)
    scales = torch.zeros(150, 2, device=device)
    values = gemm.grouped_matmul(a, b, indices, gather, a_scale=a_scale, b_scale=b_scale, out_scale=scales)
    assert_quantized(values[:147], scales[:147], expected[:147])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, F32])
@pytest.mark.parametrize("block", BLOCKS)
def test_quantize(device, dtype, block):
    x = (torch.randn(2, 131, 264) * torch.logspace(-3, 3, 264)).to(device, dtype)
    x[0, :128, :128] = 0
    for view in (x, x[1], x.mT, x[0].T, x[1, :, 1:], x[:, ::2, ::3], x[0, :1], x[1, :, :1], x[0, :0]):
        values, scales = gemm.quantize(view, block)
        assert values.shape == view.shape
        if view.numel() > 0:
            assert_quantized(values, scales, view, block)


def test_quantize_keeps_what_kernels_read_fastest(device):
    weight = torch.randn(297, 256, device=device)
    assert gemm.quantize(weight)[1].stride() == (1, 300)
    assert gemm.quantize(weight.T, (128, 128))[0].stride() == (1, 256)


def test_a_block_of_zeros_gives_zeros(device):
    a, a_scale = gemm.quantize(torch.zeros(4, 256, device=device))
    b, b_scale = gemm.quantize(torch.zeros(256, 8, device=device), (128, 128))
    assert_equal(gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype=F32), torch.zeros(4, 8, device=device))


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_value_that_is_not_finite_spoils_only_its_row(device, value):
    x = torch.ones(3, 256, device=device)
    x[1, 200] = value
    a, a_scale = gemm.quantize(x)
    b, b_scale = gemm.quantize(torch.ones(256, 8, device=device), (128, 128))
    found = gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale)
    assert found[1].isnan().all()
    assert (found[::2] == 256).all()


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize("shape", [(5,), (2, 70)])
def test_a_quantised_result(device, activation, shape):
    a, a_scale, left = operand(*shape, 256, block=(1, 128), device=device)
    b, b_scale, right = operand(256, 300, block=(128, 128), device=device)
    bias, scales = integers(300, device=device), torch.empty(*shape, 3, device=device)
    values = gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, bias=bias, activation=activation, out_scale=scales)
    assert_quantized(values, scales, activate(left @ right + bias, activation))


def test_16_bit_operands_can_have_a_quantised_result(device):
    a, b = (integers(*shape, device=device, dtype=torch.bfloat16) for shape in ((33, 64), (64, 130)))
    scales = torch.empty(33, 2, device=device)
    assert_quantized(gemm.matmul(a, b, out_scale=scales), scales, a.double() @ b.double())


def test_an_mlp_needs_no_pass_between_its_products(device):
    x, w1, w2 = (torch.randn(rows, columns, device=device) for rows, columns in ((20, 256), (512, 256), (64, 256)))
    x8, x_scale = gemm.quantize(x / 16)
    (w1_8, w1_scale), (w2_8, w2_scale) = (gemm.quantize(w, (128, 128)) for w in (w1, w2))
    scale = torch.empty(20, 2, device=device)
    hidden = gemm.matmul(x8, w1_8.T, a_scale=x_scale, b_scale=w1_scale.T, activation="swiglu", out_scale=scale)
    found = gemm.matmul(hidden, w2_8.T, a_scale=scale, b_scale=w2_scale.T)
    expected = activate(x / 16 @ w1.T, "swiglu") @ w2.T
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_a_bias_that_needs_a_gradient(device):
    a, a_scale, left = operand(6, 256, block=(1, 128), device=device)
    b, b_scale, right = operand(256, 2, block=(128, 128), device=device)
    bias = integers(2, device=device).requires_grad_()
    found = gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, bias=bias, out_dtype=F32)
    assert_equal(found.double(), left @ right + bias)
    found.sum().backward()
    assert_equal(bias.grad, torch.full_like(bias, 6))
    with pytest.raises(TypeError, match="no gradient for scales in blocks"):
        gemm.matmul(a, b, a_scale=a_scale.requires_grad_(), b_scale=b_scale)


def is_read_as_blocks(function, *arguments, **options):
    """The library refuses fast_accumulation with scales in blocks, and only with those. None stands for a bad shape."""
    try:
        function(*arguments, **options)
    except ValueError:
        return None
    try:
        function(*arguments, fast_accumulation=True, **options)
    except ValueError as error:
        assert "no fast_accumulation" in str(error)
        return True
    return False


def scale_shapes(*extents):
    """Each side is 1, its number of blocks or its extent, and the sides in front may be left out."""
    sides = [sorted({1, -(-extent // 128), extent}) for extent in extents]
    return [shape for first in range(len(sides) + 1) for shape in itertools.product(*sides[first:])]


@pytest.mark.parametrize("k", [16, 128, 144])
@pytest.mark.parametrize(
    ("m", "n", "gathered"),
    [((3,), (2,), 0), ((130,), (2,), 0), ((3,), (130,), 0), ((), (130,), 0), ((130,), (), 0), ((130,), (2,), 5)],
)
def test_python_and_the_extension_agree_on_which_scales_are_blocks(device, m, n, k, gathered):
    a, b = (torch.ones(shape, device=device).to(E4M3) for shape in ((*m, k), (k, *n)))
    gather = torch.arange(gathered, dtype=torch.int32, device=device) if gathered else None
    groups = {"ends": gather[-1:], "gather": gather} if gathered else {}
    b = b[None] if gathered else b
    seen = set()
    for shapes in itertools.product([*scale_shapes(*m or [1], k), (5,), (5, 1)], scale_shapes(k, *n or [1])):
        a_scale, b_scale = (torch.ones(shape, device=device) for shape in shapes)
        expected = is_read_as_blocks(gemm.explain, a, b, a_scale=a_scale, b_scale=b_scale, **groups)
        if expected is not None:
            assert Call(a, b, a_scale=a_scale, b_scale=b_scale).has_block_scales(gather) == expected, shapes
            seen.add(expected)
    assert False in seen
    assert True in seen or (k <= 128 and max(m + n) <= 128)


def test_blocks_have_no_gradient_when_k_is_one_block(device):
    a, a_scale, _ = operand(300, 128, block=(128, 128), device=device)
    b, b_scale, _ = operand(128, 8, block=(128, 128), device=device)
    with pytest.raises(TypeError, match="no gradient for scales in blocks"):
        gemm.matmul(a, b, a_scale=a_scale.requires_grad_(), b_scale=b_scale)
    ends, gather = (torch.tensor(values, dtype=torch.int32, device=device) for values in ([1], [2]))
    with pytest.raises(TypeError, match="no gradient for scales in blocks"):
        gemm.grouped_matmul(a[:3], b[None], ends, gather, a_scale=a_scale, b_scale=b_scale)


@pytest.mark.parametrize("block", BLOCKS)
def test_the_operator_is_traced_with_its_strides(device, block):
    x = torch.randn(2, 130, 200, device=device)
    traced = gemm.torch.quantize(x.to("meta"), block)
    real = torch.ops.gemm.quantize(x, block[0] == 128, block[1] == 128)
    assert [(t.shape, t.stride(), t.dtype) for t in traced] == [(t.shape, t.stride(), t.dtype) for t in real]
    assert_quantized(*gemm.quantize(x.requires_grad_(), block), x.detach(), block)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: {"b_scale": None}, ValueError, "there must be b_scale too"),
        (lambda t: {"b_scale": t(3, 2)}, ValueError, r"b_scale has shape \(3, 2\), which does not broadcast to \(2, 3"),
        (lambda t: {"a_scale": t(4, 3)}, ValueError, "a_scale has shape"),
        (lambda t: {"a_scale": t(4, 2).half()}, ValueError, "it must be f32"),
        (lambda t: {"fast_accumulation": True}, ValueError, "no fast_accumulation"),
        (lambda t: {"out_scale": t(4, 2)}, ValueError, r"the result's scales have shape \(4, 3\)"),
        (lambda t: {"out_scale": t(4, 3), "out_dtype": F32}, ValueError, "needs an e4m3 D"),
    ],
)
def test_errors(device, change, error, message):
    def ones(*shape):
        return torch.ones(shape, device=device)

    options = {"a_scale": ones(4, 2), "b_scale": ones(2, 3)} | change(ones)
    with pytest.raises(error, match=message):
        gemm.matmul(ones(4, 256).to(E4M3), ones(256, 300).to(E4M3), **options)


def test_errors_of_quantize(device):
    x = torch.ones(256, device=device)
    with pytest.raises(ValueError, match="block is"):
        gemm.quantize(x, (1, 64))
    with pytest.raises(ValueError, match="need a matrix"):
        gemm.quantize(x, (128, 128))
    with pytest.raises(TypeError, match="only f16, bf16 and f32"):
        gemm.quantize(x.double())
