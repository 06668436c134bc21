"""Grouped products: their forms, their edges and their operator."""

import itertools

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import gemm
import gemm.torch
from support import ACTIVATIONS, GATES, activate, assert_equal, assert_near, integers

ENDS = [3, 3, 8, 10]  # of 12, so one group is empty and two rows are in none
GATHER = [4, 0, 0, -1, 2, 5, 1, 2**31 - 1, 3, 4, 1, 0]  # of 5 rows
FORMS = {"m": ((12, 8), (4, 8, 6)), "k": ((5, 12), (12, 6)), "n": ((4, 6, 8), (8, 12))}
# For each form, a bias and scales that differ by group where they can, and the result's shape.
TERMS = {
    "m": {"bias": (4, 6), "a_scale": (12,), "b_scale": (4, 6), "c": (12, 6), "residual": (6,)},
    "k": {"bias": (4, 6), "a_scale": (4, 5), "b_scale": (4, 6), "c": (4, 5, 6), "residual": (6,)},
    "n": {"bias": (4, 6), "a_scale": (4, 6), "b_scale": (12,), "c": (6, 12), "residual": (12,)},
}


def indices(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def spans(ends):
    return [slice(*pair) for pair in itertools.pairwise([0, *ends])]


def gathered(a):
    return torch.stack([a[i] if 0 <= i < len(a) else 0 * a[0] for i in GATHER])


def by_loop(form, a, b, terms=None, activation=None):
    """With `terms` as in TERMS, and a beta of 2."""

    def finish(values, bias, a_scale, b_scale, c, residual):
        values = values * a_scale[:, None] * b_scale + bias
        gated = activation in GATES
        return activate(values if gated else values + 2 * c, activation) + (2 * c if gated else 0) + residual

    bias, a_scale, b_scale, c, residual = terms.values() if terms else [None] * 5
    parts = []
    for g, span in enumerate(spans(ENDS)):
        values = a[span] @ b[g] if form == "m" else a[:, span] @ b[span] if form == "k" else a[g] @ b[:, span]
        if terms and form == "m":
            values = finish(values, bias[g], a_scale[span], b_scale[g], c[span], residual)
        elif terms and form == "k":
            values = finish(values, bias[g], a_scale[g], b_scale[g], c[g], residual)
        elif terms:
            values = finish(values, bias[g, :, None], a_scale[g], b_scale[span], c[:, span], residual[span])
        parts.append(values)
    if form == "k":
        return torch.stack(parts)
    return torch.nn.functional.pad(torch.cat(parts, int(form == "n")), (0, 2) if form == "n" else (0, 0, 0, 2))


def in_order(tensor, column_major):
    return tensor.mT.contiguous().mT if column_major else tensor


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_each_form_in_each_order(device, form, dtype):
    a, b = (integers(*shape, device=device, dtype=dtype) for shape in FORMS[form])
    for orders in itertools.product([False, True], repeat=2):
        found = gemm.grouped_matmul(*map(in_order, (a, b), orders), indices(ENDS, device))
        assert_equal(found, by_loop(form, a, b))


def test_two_batches_need_no_ends(device):
    a, b, bias = (integers(*shape, device=device) for shape in ((4, 5, 8), (4, 8, 6), (4, 6)))
    for function in (gemm.grouped_matmul, gemm.torch.grouped_matmul):
        assert_equal(function(a, b, bias=bias), a @ b + bias[:, None])


def test_a_column_is_read_by_its_extents(device):
    a, b, column = (integers(*shape, device=device) for shape in ((4, 8), (4, 8, 6), (4, 1)))
    ends = indices([2, 2, 3, 4], device)
    assert_equal(gemm.grouped_matmul(a, b, ends, bias=column), gemm.grouped_matmul(a, b, ends) + column)
    batches = integers(4, 5, 8, device=device)
    assert_equal(gemm.grouped_matmul(batches, b, a_scale=column), batches @ b * column[:, None])
    with pytest.raises(ValueError, match="fits both the rows and the groups"):
        gemm.grouped_matmul(batches[:, :4], b, a_scale=column)


def test_the_gradient_of_a_bias_is_not_rounded_to_the_operands_type(device):
    a, b = (integers(*shape, device=device).half() for shape in ((4, 8), (2, 8, 6)))
    bias = torch.zeros(2, 6, device=device, requires_grad=True)
    result = gemm.grouped_matmul(a, b, indices([1, 4], device), bias=bias, out_dtype=torch.float32)
    result.backward(torch.full_like(result, 1e5))
    assert_equal(bias.grad, torch.tensor([[1e5], [3e5]], device=device).expand(2, 6))


@pytest.mark.parametrize("shape", [(12, 1), (1, 12, 1), (4, 12, 1)])
@pytest.mark.parametrize("ends", [ENDS, [3, -1, 8, 10]])
@pytest.mark.parametrize("scaled", [False, True])
def test_the_gradient_of_a_bias_for_each_row(device, shape, ends, scaled):
    a, b, bias = (integers(*one, device=device).requires_grad_() for one in (*FORMS["m"], shape))
    options = {"bias": bias, "a_scale": torch.ones(12, device=device) if scaled else None}
    columns = [bias.expand(4, 12, 1)[g, span] for g, span in enumerate(spans(ENDS))]
    expected = by_loop("m", a, b) + torch.cat([*columns, bias.new_zeros(2, 1)])
    with torch.no_grad():
        assert_equal(gemm.grouped_matmul(a, b, indices(ends, device), **options), expected)
    found = gemm.grouped_matmul(a, b, indices(ends, device), **options)
    assert_equal(found, expected)
    upstream = integers(12, 6, device=device)
    assert_equal(*(torch.autograd.grad(y, [a, b, bias], upstream) for y in (found, expected)))


def test_the_gradient_of_a_bias_for_each_row_is_summed_in_its_own_type(device):
    a, b = (integers(*shape, device=device).half() for shape in ((4, 8), (2, 8, 6)))
    bias = torch.zeros(4, 1, device=device, requires_grad=True)
    result = gemm.grouped_matmul(a, b, indices([1, 3], device), bias=bias)
    result.backward(torch.full_like(result, 6e4))
    assert_equal(bias.grad, torch.tensor([[36e4], [36e4], [36e4], [0]], device=device))


def test_fp8_with_scales(device):
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs fp8")
    a, b = integers(12, 32, device=device), integers(4, 16, 32, device=device).mT
    scales = {"a_scale": torch.full((12, 1), 0.5, device=device), "b_scale": torch.full((4, 1), 4.0, device=device)}
    found = gemm.grouped_matmul(a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), indices(ENDS, device), **scales)
    assert_equal(found, 2 * by_loop("m", a, b).bfloat16())


@pytest.mark.parametrize(
    ("form", "activation"), [*(("m", one) for one in ACTIVATIONS), ("k", None), ("k", "gelu"), ("n", "relu")]
)
def test_terms_and_their_gradients(device, form, activation):
    shapes = TERMS[form] | ({"c": (*TERMS[form]["c"][:-1], 3), "residual": (3,)} if activation in GATES else {})
    a, b = (torch.randn(shape, device=device, requires_grad=True) for shape in FORMS[form])
    terms = {name: torch.randn(shape, device=device, requires_grad=True) for name, shape in shapes.items()}
    expected = by_loop(form, a, b, terms, activation)
    with torch.no_grad():
        assert_near(gemm.grouped_matmul(a, b, indices(ENDS, device), beta=2, activation=activation, **terms), expected)
    found = gemm.grouped_matmul(a, b, indices(ENDS, device), beta=2, activation=activation, **terms)
    assert_near(found, expected)
    upstream = torch.randn_like(expected)
    assert_near(*(torch.autograd.grad(y, [a, b, *terms.values()], upstream) for y in (found, expected)))


@pytest.mark.parametrize("activation", GATES)
@pytest.mark.parametrize("recorded", [False, True])
def test_interleaved_gates(device, activation, recorded):
    a, b, bias = (3 * torch.randn(shape, device=device) for shape in (*FORMS["m"], (4, 6)))
    ends, mixed = indices(ENDS, device), [0, 3, 1, 4, 2, 5]
    options = {"activation": activation, "interleaved_gates": True}
    a.requires_grad_(recorded)
    found = gemm.grouped_matmul(a, b[..., mixed], ends, bias=bias[:, mixed], **options)
    assert_near(found, gemm.grouped_matmul(a, b, ends, bias=bias, activation=activation))
    assert_near(gemm.matmul(a, b[0][:, mixed], **options), activate(a @ b[0], activation))


def test_gathering(device):
    a, b, scale = (integers(*shape, device=device) for shape in ((5, 8), (4, 8, 6), (12,)))
    ends, gather = indices(ENDS, device), indices(GATHER, device)
    expected = by_loop("m", gathered(a), b)
    assert_equal(gemm.grouped_matmul(a, b, ends, gather, a_scale=scale), expected * scale[:, None])
    assert_equal(gemm.grouped_matmul(b.mT, a.T, ends, gather), expected.T)
    spaced = [one.repeat_interleave(2, -1)[..., ::2] for one in (a, b, ends, gather)]
    assert_equal(gemm.grouped_matmul(*spaced), expected)
    assert gemm.explain(a, b, ends=ends, gather=gather).startswith("M 12, N 6, K 8, 4 groups")


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_out_keeps_what_is_in_no_group(device, recorded, step):
    a, b = (integers(*shape, device=device).requires_grad_(recorded) for shape in FORMS["m"])
    expected = by_loop("m", a, b).detach()
    expected[10:] = 9
    for operands, wanted in (((a, b), expected), ((b.mT, a.T), expected.T)):
        out = torch.full((*wanted.shape, step), 9.0, device=device)[..., 0]
        assert gemm.grouped_matmul(*operands, indices(ENDS, device), out=out) is out
        assert_equal(out, wanted)


def product_and_gradient(a, b, ends):
    """The weight's gradient is for a gradient of ones, and is written over NaN."""
    d = gemm.grouped_matmul(a, b, ends, out_dtype=torch.float32)
    out = torch.full(b.shape, torch.nan, device=a.device)
    return d, gemm.grouped_matmul(a.T, torch.ones_like(d, dtype=a.dtype), ends, out=out)


@pytest.mark.parametrize("sizes", [(5, 7, 9, 11), (162, 0, 2577, 446, 0, 83), (0, 0, 0)])
def test_sizes_that_fit_no_tile(device, sizes):
    sizes = indices(sizes, device)
    numbers = torch.arange(1.0, len(sizes) + 1, device=device)
    a = torch.ones(int(sizes.sum()), 64, device=device).bfloat16()
    d, gradient = product_and_gradient(a, numbers.view(-1, 1, 1).repeat(1, 64, 8).bfloat16(), sizes.cumsum(0).int())
    assert d.eq(64 * numbers.repeat_interleave(sizes)[:, None]).all()
    assert gradient.eq(sizes.view(-1, 1, 1)).all()


def test_rows_past_the_last_group(device):
    a, b = torch.ones(64, 32, device=device).bfloat16(), torch.ones(2, 32, 8, device=device).bfloat16()
    a[40:] = torch.nan
    ends = indices([16, 40], device)
    d, gradient = product_and_gradient(a, b, ends)
    assert d[:40].eq(32).all()
    assert d[40:].eq(0).all()
    assert gradient.eq(indices([16, 24], device).view(2, 1, 1)).all()
    gemm.grouped_matmul(a.requires_grad_(), b.requires_grad_(), ends).backward(a[:, :8].detach())
    assert_equal(b.grad, gradient.bfloat16())
    assert a.grad[40:].eq(0).all()


def test_offsets_beyond_32_bits(gpu):
    if torch.cuda.mem_get_info()[0] < 9e9:
        pytest.skip("needs 9 GB")
    values = (torch.arange(257, device=gpu) % 7).half()
    b = values.view(-1, 1, 1).repeat(1, 2048, 7168).mT
    d = gemm.grouped_matmul(b.new_ones(257, 7168), b, indices(range(1, 258), gpu), out_dtype=torch.float32)
    assert d.eq(7168 * values.float()[:, None]).all()


def test_ends_that_fall_or_pass_the_last_row(device):
    a, b = (integers(*shape, device=device, dtype=torch.bfloat16) for shape in FORMS["m"])
    found = gemm.grouped_matmul(a, b, indices([-5, 7, 2, 2**31 - 1], device))
    assert_equal(found, gemm.grouped_matmul(a, b, indices([0, 7, 7, 12], device)))


def test_gradients_follow_ends_that_fall(device):
    a, b = (integers(*shape, device=device, dtype=torch.bfloat16).requires_grad_() for shape in FORMS["m"])
    found, expected = (
        torch.autograd.grad(gemm.torch.grouped_matmul(a, b, indices(ends, device)).sum(), [a, b])
        for ends in ([3, -1, 8, 10], [3, 3, 8, 10])
    )
    for pair in zip(found, expected, strict=True):
        assert_equal(*pair)


def test_a_graph_outlives_its_sizes(gpu):
    a, b = (integers(*shape, device=gpu, dtype=torch.bfloat16).requires_grad_() for shape in ((5, 8), (4, 8, 6)))
    ends, gather = indices([12] * 4, gpu), indices(GATHER, gpu)

    def step():
        d = gemm.grouped_matmul(a, b, ends, gather)
        return d.detach(), *torch.autograd.grad(d.sum(), [a, b])

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step()
    ends.copy_(indices(ENDS, gpu))
    graph.replay()
    assert_equal(found, step())
    assert_equal(found[0], by_loop("m", gathered(a), b))


def test_wrong_arguments_are_named(device):
    a, b = (torch.ones(shape, device=device) for shape in FORMS["m"])
    ends = indices(ENDS, device)
    for error, words, arguments, options in [
        (ValueError, "must be 2-D or 3-D", (a[0], b, ends), {}),
        (ValueError, "needs ends", (a, b), {}),
        (ValueError, "take no ends", (b.mT, b, ends), {}),
        (ValueError, "gather needs", (a.T, a, ends, ends), {}),
        (ValueError, "4 matrices, but there are 3 ends", (a, b, ends[:3]), {}),
        (ValueError, "at least one group", (a.T, a, ends[:0]), {}),
        (ValueError, "must be 1-D", (a, b, ends[None]), {}),
        (TypeError, "ends is a list", (a, b, ENDS), {}),
        (TypeError, "gather's dtype is torch.int64: it must be int32", (a, b, ends, ends.long()), {}),
        (TypeError, "ends.* must be int32", (a, b, ends.float()), {}),
        (ValueError, "K is 8", (a, b.mT, ends), {}),
        (ValueError, "bias has shape", (a, b, ends), {"bias": b[:3, 0]}),
        (ValueError, "bias is a column", (b.mT, a.T, ends), {"bias": b[0, 0]}),
        (TypeError, "gated", (b.mT, a.T, ends), {"activation": "swiglu"}),
        (ValueError, "interleaved_gates", (a, b, ends), {"interleaved_gates": True}),
        (TypeError, "sums", (a, b, ends), {"sums": a[0]}),
    ]:
        for recorded in (False, True):
            with pytest.raises(error, match=words):
                gemm.grouped_matmul(arguments[0].detach().requires_grad_(recorded), *arguments[1:], **options)


@pytest.mark.parametrize("form", [*FORMS, "gather"])
def test_gradcheck(device, form):
    shapes = (*FORMS.get(form, ((5, 8), (4, 8, 6))), (4, 6))
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    ends, gather = indices(ENDS, device), indices(GATHER, device) if form == "gather" else None

    def function(a, b, bias):
        return gemm.torch.grouped_matmul(a, b, ends, gather, bias=bias, alpha=0.5, activation="silu")

    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_opcheck(device):
    a, b, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in ((5, 8), (4, 8, 6), (4, 1, 6)))
    ends, operator = indices(ENDS, device), torch.ops.gemm.grouped_matmul.default
    torch.library.opcheck(operator, (a, b, ends, indices(GATHER, device), bias, "clamped_swiglu"))
    torch.library.opcheck(operator, (a, b[0].detach(), ends))


def test_autocast(device):
    a, b, residual = (integers(*shape, device=device).requires_grad_() for shape in (*FORMS["m"], (12, 6)))
    with torch.autocast(device, torch.bfloat16):
        d = gemm.torch.grouped_matmul(a, b, indices(ENDS, device))
        wide = gemm.torch.grouped_matmul(a, b, indices(ENDS, device), residual=residual)
    expected = by_loop("m", a, b)
    assert_equal(d, expected.bfloat16())
    assert_equal(wide, torch.cat([(expected + residual)[:10], expected[10:]]))
    assert_equal(*(torch.autograd.grad(y.sum(), [a, b]) for y in (d, expected)))


@pytest.mark.parametrize("by_row", [False, True])
def test_sizes_do_not_freeze(device, by_row):
    b = integers(4, 8, 6, device=device).requires_grad_()

    def function(a, ends, bias):
        return gemm.torch.grouped_matmul(a, b, ends, bias=bias, activation="relu")

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for rows in (12, 37):
        bias = integers(*((rows, 1) if by_row else (4, 6)), device=device).requires_grad_()
        inputs = integers(rows, 8, device=device), indices([2, rows // 2, rows // 2, rows - 1], device), bias
        assert_equal(*((y, *torch.autograd.grad(y.sum(), [b, bias])) for y in (compiled(*inputs), function(*inputs))))
    assert counter.frame_count == 1
