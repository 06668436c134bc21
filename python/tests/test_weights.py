"""Packed weights: the checkpoints' formats, their edges, and the products that take them."""

import copy
import importlib.util
import pickle
import runpy
from pathlib import Path

import pytest
import torch

import gemm
import gemm.torch
from gemm import PackedWeight
from support import ACTIVATIONS, activate, assert_equal

HALVES = [torch.float16, torch.bfloat16]
KINDS = [
    ("int4", 128, False),
    ("int4", 64, True),
    ("int4", 32, True),
    ("int4", -1, False),
    ("mxfp4", None, False),
    ("nvfp4", None, False),
    ("int8", -1, False),
    ("int8", 64, True),
    ("e4m3", 128, False),
]


def makers(package, path):
    """One file of a package. Importing the package itself would need its GPU kernels and old dependencies."""
    found = importlib.util.find_spec(package)
    if found is None:
        pytest.skip(f"needs {package}, for which pip install --no-deps is enough")
    return runpy.run_path(str(Path(found.submodule_search_locations[0], path)))


def on(device, *tensors):
    return [None if tensor is None else tensor.to(device) for tensor in tensors]


def words(*shape, device, word=None):
    if word is None:
        return torch.randint(-(2**31), 2**31, shape).to(device, torch.int32)
    return torch.full(shape, word, device=device).to(torch.int32)


def assert_rounded(found, expected):
    """Within the roundings of the weights and of the result."""
    unit = torch.finfo(found.dtype).eps
    torch.testing.assert_close(found.float(), expected, rtol=unit, atol=2 * unit * float(expected.std()))


def check(weight, expected, rtol=0):
    """`expected` is N x K, as its makers dequantise it."""
    expected = expected.to(weight.T.memory.device)
    torch.testing.assert_close(weight.dequantize(expected.dtype), expected, rtol=rtol, atol=0)
    for dtype in HALVES:
        x = torch.randn(5, expected.shape[1], device=expected.device, dtype=dtype)
        found = gemm.linear(x, weight)
        unit = max(torch.finfo(each).eps for each in (dtype, expected.dtype))
        exact = x.float() @ expected.float().T
        torch.testing.assert_close(found.float(), exact, rtol=unit, atol=4 * unit * float(exact.std()))


def total(weight, x=None):
    x = torch.ones(weight.shape[1]) if x is None else x
    return gemm.matmul(x.to(weight.T.memory.device, torch.float16)[None], weight, out_dtype=torch.float32)[0, 0].item()


@pytest.mark.parametrize(("bits", "group_size", "act_order"), [(4, 128, False), (4, 32, True), (8, 64, True)])
def test_auto_gptq(device, bits, group_size, act_order):
    n, k = 32, 256
    layer = makers("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py")["QuantLinear"](bits, group_size, k, n, False)
    g_idx = (torch.randperm(k) if act_order else torch.arange(k)).int() // group_size
    scales = (torch.rand(n, k // group_size) + 0.5).half().float() / 64
    zeros = torch.randint(1, 2**bits, scales.shape).float()
    linear = torch.nn.Linear(k, n, bias=False).half()
    linear.weight.data = (scales[:, g_idx] * (torch.randint(2**bits, (n, k)) - zeros[:, g_idx])).half()
    layer.pack(linear, scales, zeros, g_idx)
    tensors = on(device, layer.qweight, layer.qzeros, layer.scales, layer.g_idx)
    check(PackedWeight.from_gptq(*tensors, group_size, bits=bits), layer(torch.eye(k).half()).T)


@pytest.mark.parametrize("group_size", [64, 128])
def test_autoawq(device, group_size):
    dequantize = makers("awq", "utils/packing_utils.py")["dequantize_gemm"]
    groups = 384 // group_size
    tensors = words(384, 5, device=device), words(groups, 5, device=device), torch.rand(groups, 40).to(device).half()
    check(PackedWeight.from_awq(*tensors), dequantize(*tensors, 4, group_size).T)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_compressed_tensors(device, bits, symmetric):
    pack = makers("compressed_tensors", "compressors/pack_quantized/helpers.py")["pack_to_int32"]
    n, k, half = 21, 301, 2 ** (bits - 1)
    codes = torch.randint(-half, half, (n, k), dtype=torch.int8)
    zeros = torch.randint(-half, half, (n, 3), dtype=torch.int8) * (not symmetric)
    scales = torch.rand(n, 3).bfloat16() / 16
    tensors = on(device, pack(codes, bits), scales, None if symmetric else pack(zeros, bits, packed_dim=0))
    group = torch.arange(k) // 128
    expected = scales[:, group] * (codes.bfloat16() - zeros[:, group].bfloat16())
    check(PackedWeight.from_compressed_tensors(*tensors, torch.tensor([n, k]), bits=bits), expected)


def test_compressed_tensors_nvfp4(device):
    unpack = pytest.importorskip("compressed_tensors.compressors.nvfp4.helpers").unpack_fp4_from_uint8
    codes = torch.randint(256, (24, 80), dtype=torch.uint8)
    scales = (448 * torch.rand(24, 10)).to(torch.float8_e4m3fn)
    global_scale = torch.tensor([3000.0])
    expected = unpack(codes, 24, 160, torch.float32) * (scales.float() / global_scale).repeat_interleave(16, 1)
    codes, scales, global_scale = on(device, codes, scales, global_scale)
    check(PackedWeight.from_nvfp4(codes, scales, weight_global_scale=global_scale), expected, rtol=1e-6)
    check(PackedWeight.from_nvfp4(codes, scales, 1 / global_scale[0]), expected, rtol=1e-6)


@pytest.mark.slow
def test_gpt_oss(device):
    convert = pytest.importorskip("transformers.integrations.mxfp4").convert_moe_packed_tensors
    blocks = torch.randint(256, (3, 24, 5, 16), dtype=torch.uint8)
    scales = torch.randint(118, 126, (3, 24, 5), dtype=torch.uint8)
    expected = convert(blocks, scales).to(device).mT
    assert_equal(PackedWeight.from_mxfp4(*on(device, blocks, scales)).dequantize(torch.bfloat16), expected)
    check(PackedWeight.from_mxfp4(*on(device, blocks[1], scales[1])), expected[1])


@pytest.mark.parametrize("shape", [(), (130,), (130, 1), (130, 3), (2, 3)])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_8_bit_codes(device, dtype, shape):
    codes = (100 * torch.rand(130, 300) - 50).to(dtype)
    scales = (torch.rand(shape) / 4 + 0.25).half().float()
    spread = scales.reshape(shape + (1,) * (2 - len(shape)))
    if spread.shape[1] == 3:
        spread = spread.repeat_interleave(128, 1)[:, :300].repeat_interleave(128 if shape[0] == 2 else 1, 0)[:130]
    check(PackedWeight.from_codes(*on(device, codes, scales)), codes.float() * spread)


@pytest.mark.parametrize(
    ("version", "codes", "zeros", "expected"),
    [(1, 3, 15, 384), (2, 3, 0, 384), (1, 8, 7, 0), (2, 8, 8, 0)],
)
def test_gptq_zero_points(device, version, codes, zeros, expected):
    qweight, qzeros = (
        words(*shape, device=device, word=0x11111111 * word) for shape, word in (((16, 8), codes), ((1, 1), zeros))
    )
    assert (
        total(PackedWeight.from_gptq(qweight, qzeros, torch.ones(1, 8).to(device).half(), version=version)) == expected
    )


def test_act_order(device):
    scales = torch.tensor([[1.0], [2], [4], [8]]).half().expand(4, 8)
    tensors = words(16, 8, device=device, word=0x11111111), words(4, 1, device=device, word=0)
    weight = PackedWeight.from_gptq(*tensors, *on(device, scales, torch.arange(128).int() % 4), 32, version=2)
    assert total(weight, torch.arange(128) < 32) == 120


def test_edges_of_k_and_of_the_scales(device):
    def full(columns, value):
        return torch.full((1, columns), value, dtype=torch.uint8, device=device)

    assert total(PackedWeight.from_codes(full(1376, 0x99), torch.arange(1, 23).to(device).half()[None])) == 30976
    overflows = PackedWeight.from_codes(full(64, 0xCC), torch.tensor(2**-7, device=device).half())
    assert total(overflows, torch.full((128,), 256)) == 1024
    assert total(PackedWeight.from_mxfp4(full(16, 0x22), full(1, 134))) == 4096
    for dtype in HALVES:
        ones = torch.ones(1, 32, dtype=dtype, device=device)
        assert gemm.linear(ones, PackedWeight.from_mxfp4(full(16, 0x22), full(1, 255))).isnan().all()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("kind", "group_size", "zero_points"), KINDS)
def test_from_dense(device, kind, group_size, zero_points, dtype):
    dense = torch.randn(72, 328, device=device, dtype=dtype) / 16
    weight = PackedWeight.from_dense(dense, kind, group_size, zero_points)
    assert (weight.type, weight.shape) == (kind, (72, 328))
    plain = weight.dequantize(torch.float32)
    assert (plain - dense).norm() < {"int8": 0.01, "e4m3": 0.03}.get(kind, 0.14) * dense.float().norm()
    for rows in (1, 3, 50):
        x = torch.randn(2, rows, 328, device=device, dtype=dtype)
        assert_rounded(gemm.linear(x, weight), x.float() @ plain.T)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_epilogues(device, activation):
    weight = PackedWeight.from_dense(torch.randn(96, 256, device=device).half() / 16)
    x, bias = torch.randn(7, 256, device=device).half(), torch.randn(96, device=device).half()
    expected = activate(x.float() @ weight.dequantize().float().T + bias, activation)
    residual = torch.randn_like(expected).half()
    assert_rounded(gemm.linear(x, weight, bias, activation, residual), expected + residual)


@pytest.mark.parametrize("kind", ["int4", "mxfp4"])
def test_experts(device, kind):
    weight = PackedWeight.from_dense(torch.randn(4, 64, 160, device=device).bfloat16() / 16, kind)
    x, bias = torch.randn(6, 160, device=device).bfloat16(), torch.randn(4, 64, device=device).bfloat16()
    ends, gather = on(device, torch.tensor([3, 3, 20, 29]).int(), torch.randint(6, (29,)).int())
    expert = torch.searchsorted(ends, torch.arange(29, device=device), right=True)
    values = torch.einsum("mk,mnk->mn", x[gather].float(), weight.dequantize().float()[expert]) + bias[expert]
    for b in (weight, weight.mT):
        assert_rounded(gemm.grouped_matmul(x, b, ends, gather, bias=bias), values)
    gated = gemm.grouped_matmul(x, weight, ends, gather, bias=bias, activation="clamped_swiglu", interleaved_gates=True)
    assert_rounded(gated, activate(torch.cat([values[:, ::2], values[:, 1::2]], 1), "clamped_swiglu"))
    assert_rounded(gemm.matmul(x, weight), x.float() @ weight.dequantize().float().mT)


def test_tensors_that_do_not_fit_are_named(device):
    qweight, qzeros, scales = (
        words(32, 16, device=device),
        words(2, 2, device=device),
        torch.ones(2, 16).to(device).half(),
    )
    with pytest.raises(ValueError, match="scales is 2 x 16, but must be 4 x 16: qweight is 32 x 16"):
        PackedWeight.from_gptq(qweight, qzeros, scales, group_size=64)
    with pytest.raises(ValueError, match="qzeros is 1 x 2, but must be 2 x 2"):
        PackedWeight.from_gptq(qweight, qzeros[:1], scales)
    with pytest.raises(ValueError, match=r"g_idx\[0\] is 2, but there are 2 groups"):
        PackedWeight.from_gptq(qweight, qzeros, scales, words(256, device=device, word=2))
    with pytest.raises(ValueError, match="version is 3"):
        PackedWeight.from_gptq(qweight, qzeros, scales, version=3)
    with pytest.raises(ValueError, match="scales is 2 x 16, but no group size"):
        PackedWeight.from_awq(qweight, qzeros, scales)
    with pytest.raises(TypeError, match="qweight is f16: it must be s32"):
        PackedWeight.from_awq(scales, qzeros, scales)
    with pytest.raises(ValueError, match="weight_shape has an N of 31"):
        PackedWeight.from_compressed_tensors(qweight, scales, weight_shape=(31, 128))
    with pytest.raises(ValueError, match="a block of 32 weights is 16 bytes"):
        PackedWeight.from_mxfp4(qweight.view(torch.uint8).reshape(32, 2, 32), scales)
    with pytest.raises(TypeError, match="weight is a list"):
        PackedWeight.from_dense([1.0])


def test_misuse(device):
    weight = PackedWeight.from_dense(torch.ones(8, 32, device=device))
    x = torch.ones(2, 32, device=device).half()
    with pytest.raises(TypeError, match="int4 weights need f16 or bf16"):
        gemm.linear(x.float(), weight)
    with pytest.raises(ValueError, match="K is 31"):
        gemm.linear(x[:, 1:], weight)
    with pytest.raises(TypeError, match="no_grad"):
        gemm.linear(x.clone().requires_grad_(), weight)
    with pytest.raises(TypeError, match="a matrix for each group"):
        gemm.grouped_matmul(x[None], weight, torch.tensor([8], device=device).int())
    with pytest.raises(TypeError, match="private"):
        pickle.dumps(weight)
    assert copy.deepcopy(weight) is weight


def test_compiling(device):
    up, experts = (PackedWeight.from_dense(torch.randn(shape, device=device) / 8) for shape in ((64, 40), (2, 24, 32)))
    bias = torch.nn.Parameter(torch.randn(64, device=device).half())

    def layer(x, ends):
        return gemm.torch.grouped_matmul(gemm.torch.linear(x, up, bias, "swiglu"), experts.mT, ends, alpha=2)

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch.no_grad():
        for rows in (5, 9):
            x, ends = on(device, torch.randn(rows, 40).half(), torch.tensor([2, rows]).int())
            expected = gemm.grouped_matmul(gemm.linear(x, up, bias, "swiglu"), experts.mT, ends, alpha=2)
            assert_equal(compiled(x, ends), expected)
            assert_equal(layer(x, ends), expected)


@pytest.mark.parametrize("rows", [16, 200])
@pytest.mark.parametrize(("scale", "activation"), [(2**-26, 2**10), (2**17, 2**-10)])
def test_scales_outside_the_range_of_float16(device, rows, scale, activation):
    codes = torch.ones(128, 256, dtype=torch.int8, device=device)
    weight = PackedWeight.from_codes(codes, torch.full((128, 2), scale, dtype=torch.bfloat16, device=device))
    x = torch.full((rows, 256), activation, dtype=torch.float16, device=device)
    assert (gemm.linear(x, weight) == 256 * scale * activation).all()


def test_graphs_and_explanations(gpu):
    weight = PackedWeight.from_dense(torch.ones(512, 2048, device=gpu).half(), "mxfp4")
    x = torch.ones(4, 2048, device=gpu).half()
    assert "mxfp4" in gemm.explain(x, weight)
    gemm.linear(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = gemm.linear(x, weight)
    x.fill_(2)
    graph.replay()
    assert (y == 4096).all()


def test_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    weight = PackedWeight.from_dense(cupy.full((16, 64), 3, cupy.float16), "mxfp4")
    assert (gemm.linear(cupy.ones((2, 64), cupy.float16), weight) == 192).all()
    assert (weight.dequantize() == 3).all()


def test_the_example(device, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    example = Path(__file__).parents[2] / "examples/quantised_layer.py"
    if not example.exists():
        pytest.skip("needs the sources")
    scales, codes = torch.rand(2, 16).half(), torch.randint(256, (16, 32), dtype=torch.uint8)
    layers = {
        "from_gptq": {"qweight": words(32, 16, device="cpu"), "qzeros": words(2, 2, device="cpu"), "scales": scales},
        "from_awq": {"qweight": words(256, 2, device="cpu"), "qzeros": words(2, 2, device="cpu"), "scales": scales},
        "from_codes": {"weight": torch.randn(16, 200).to(torch.float8_e4m3fn), "weight_scale_inv": torch.rand(1, 2)},
        "from_mxfp4": {"weight_packed": codes, "weight_scale": torch.full((16, 2), 120, dtype=torch.uint8)},
    }
    file = tmp_path / "model.safetensors"
    save_file({f"{layer}.{name}": each.clone() for layer in layers for name, each in layers[layer].items()}, file)
    load_layer = runpy.run_path(str(example))["load_layer"]
    for layer, tensors in layers.items():
        expected = getattr(PackedWeight, layer)(*on(device, *tensors.values()))
        assert_equal(load_layer(file, layer, device).dequantize(), expected.dequantize())
