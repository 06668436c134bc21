"""Products with a Config or an epilogue of the caller's own, and tuning."""

import math
import subprocess
import sys
import time

import pytest
import torch

import gemm
from support import assert_equal, integers

HALF = {"device": "cuda", "dtype": torch.float16}
# Every part of a position, and every kind of argument, changes its result.
MARKED = "keep ? value * scale + at.row - 2 * at.column + 3 * at.batch + shift % 4 + across + down : -7"


def marked(shape):
    """That epilogue for a result of this shape, and what it does."""
    rows, columns = shape[-2:]
    keep = torch.rand(shape, device="cuda") < 0.8
    across, down = integers(columns, **HALF), integers(rows, 1, device="cuda", dtype=torch.int32)
    batch = torch.arange(math.prod(shape[:-2]), device="cuda").view(*shape[:-2], 1, 1)
    added = torch.arange(rows, device="cuda")[:, None] - 2 * torch.arange(columns, device="cuda") + 3 * batch + 3
    epilogue = gemm.Epilogue(MARKED, keep=keep, scale=0.5, shift=7, across=across, down=down)
    return epilogue, lambda product: torch.where(keep, product * 0.5 + added + across + down, -7)


def test_a_config_takes_its_layouts_from_the_arrays(gpu):
    config = gemm.Config(tile=(64, 64), d="f32")
    a, b = integers(200, 136, **HALF), integers(136, 72, **HALF)
    for left, right, loads in (
        (a, b, ("tma", "cp_async", "registers")),
        (a[:, 1:].T.contiguous().T, b[1:, 1:], ("registers",)),
    ):
        assert_equal(gemm.matmul(left, right, config=config), left.float() @ right.float())
        assert any(f"loader={loader}" in gemm.explain(left, right, config=config) for loader in loads)


def test_a_config_allows_for_cs_alignment(gpu):
    a, c = integers(64, 64, **HALF), integers(64, 65, **HALF)[:, 1:]
    assert_equal(gemm.matmul(a, a, c=c, beta=1, config=gemm.Config(tile=(64, 64))), a @ a + c)


@pytest.mark.parametrize("options", [{}, {"split_k": 2, "reduction": "parallel"}, {"config": gemm.Config()}])
def test_an_epilogue_with_packed_weights(gpu, options):
    if options.get("config") and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm90")
    x, weight = integers(40, 1024, **HALF), gemm.PackedWeight.from_dense(integers(328, 1024, **HALF))
    epilogue, expected = marked((40, 328))
    found = gemm.matmul(x, weight, out_dtype=torch.float32, epilogue=epilogue, **options)
    product = gemm.matmul(x, weight, out_dtype=torch.float32, **options)
    torch.testing.assert_close(found, expected(product), rtol=0, atol=0.25)


def test_an_epilogue_with_block_scales(gpu):
    a, b = (integers(rows, 256, device=gpu, dtype=torch.float8_e4m3fn) for rows in (200, 384))
    scales = {"a_scale": 2 ** integers(200, 2, device=gpu), "b_scale": 2 ** integers(2, 3, device=gpu)}
    options = {**scales, "out_dtype": torch.float32}
    epilogue, expected = marked((200, 384))
    product = gemm.matmul(a, b.T, **options)
    assert_equal(gemm.matmul(a, b.T, config=gemm.Config(), **options), product)
    assert_equal(gemm.matmul(a, b.T, epilogue=epilogue, **options), expected(product))


def test_a_config_that_cannot_run_writes_nothing(gpu):
    a, out = integers(64, 64, **HALF), torch.full((64, 64), 5, **HALF)
    for config, words in (
        (gemm.Config(stages=33), "stage_range: stages is 33"),
        (gemm.Config(a="bf16", b="bf16"), "A is f16, but the Config states bf16"),
        (gemm.Config(d=gemm.Operand(order="column_major")), "D is row_major"),
    ):
        with pytest.raises(ValueError, match=words):
            gemm.matmul(a, a, out, config=config)
    assert (out == 5).all()


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [
        ((300, 64), (64, 520), {}),
        ((8, 4096), (4096, 1024), {}),
        ((2048, 64), (64, 8), {}),  # which the chooser may swap
        ((2, 3, 40, 64), (64, 56), {}),  # whose batches must not become rows
        ((2, 1, 40, 64), (3, 64, 56), {}),
        ((70, 33), (33, 45), {}),
        ((130, 512), (512, 70), {"split_k": 4, "reduction": "parallel"}),
        ((40, 0), (0, 56), {}),
        ((9000, 4097), (4097, 72), {}),  # in panels
        ((300, 64), (64, 520), {"config": gemm.Config(tile=(64, 64))}),
    ],
)
def test_an_epilogue_sees_the_callers_positions(gpu, left, right, options):
    a, b = integers(*left, **HALF), integers(*right, **HALF)
    product = a.double() @ b.double()
    epilogue, expected = marked(product.shape)
    found = gemm.matmul(a, b, out_dtype=torch.float32, epilogue=epilogue, **options)
    assert_equal(found.double(), expected(product))


@pytest.mark.parametrize(
    "source",
    [
        "cap * tanh(value / cap)  // soft",
        "const float t = std::tanh(value / cap);\nreturn cap * t;",
        """struct SoftCap {
             float cap;
             float operator()(float value, gemm::Position) const { return cap * tanhf(value / cap); }
           };""",
    ],
)
def test_an_epilogue_follows_the_built_in_one(gpu, source):
    a, b, bias = integers(100, 64, **HALF), integers(64, 96, **HALF), integers(96, **HALF)
    for cap in (30.0, 5.0):
        found = gemm.matmul(a, b, bias=bias, activation="relu", epilogue=gemm.Epilogue(source, cap=cap))
        torch.testing.assert_close(found, (cap * torch.tanh((a @ b + bias).relu().float() / cap)).half())


@pytest.mark.parametrize(
    ("dtype", "options"), [(torch.float64, {}), (torch.int8, {}), (torch.float32, {"precision": "tf32"})]
)
def test_an_epilogue_in_other_types(gpu, dtype, options):
    a, b = integers(256, 384, device=gpu, dtype=dtype).T, integers(256, 512, device=gpu, dtype=dtype)
    large = 2**22 if dtype == torch.float32 else 2**30  # to which a float could not add the others' results
    found = gemm.matmul(a, b, epilogue=gemm.Epilogue("value + large", large=large), **options)
    assert_equal(found.double(), a.double() @ b.double() + large)


def test_an_epilogue_with_groups_gates_and_sums(gpu):
    a, b = integers(100, 64, **HALF), integers(2, 64, 128, **HALF)
    ends = torch.tensor([37, 100], device=gpu, dtype=torch.int32)
    found = gemm.grouped_matmul(a, b, ends, epilogue="value + 100 * at.batch")
    assert_equal(found, torch.cat([a[:37] @ b[0], a[37:] @ b[1] + 100]))
    found = gemm.matmul(a, b[0], activation="swiglu", out_dtype=torch.float32, epilogue="-value")
    torch.testing.assert_close(found, -gemm.matmul(a, b[0], activation="swiglu", out_dtype=torch.float32))
    sums = torch.empty(128, device=gpu)
    assert_equal(gemm.matmul(a, b[0], sums=sums, epilogue="-value"), -(a @ b[0]))
    assert_equal(sums, -(a @ b[0]).float().sum(0))


def test_a_bad_epilogue_is_explained_and_writes_nothing(gpu):
    a, out = integers(64, 64, **HALF), torch.full((64, 64), 5, **HALF)
    for epilogue, kind, words in (
        (
            "float x = value;\nreturn x * capp;",
            ValueError,
            r'epilogue\(2\): error: identifier "capp".*\n.*return x \* capp;',
        ),
        ("value\0 + 1", ValueError, "null character"),
        (" ", ValueError, "empty"),
        (gemm.Epilogue("value", at=1), ValueError, 'named "at"'),
        (gemm.Epilogue("value + x", x=a[:3]), ValueError, r"x has shape \(3, 64\)"),
        (gemm.Epilogue("value + x", x=out), ValueError, "D overlaps x"),
        (gemm.Epilogue("value + x", x=a.cpu()), ValueError, "x is not on a CUDA GPU"),
        (gemm.Epilogue("value + x", x=a.clone().requires_grad_()), TypeError, "gradients"),
        (abs, TypeError, "a string of C"),
    ):
        with pytest.raises(kind, match=words):
            gemm.matmul(a, a, out, epilogue=epilogue)
    assert (out == 5).all()


def test_a_first_call_can_be_captured(gpu):
    a, graph = torch.ones(64, 64, **HALF), torch.cuda.CUDAGraph()
    # Compiling takes seconds, in which one of JAX's threads would ruin a global capture, if another test has used JAX.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        found = gemm.matmul(a, a, epilogue="value - 28")
    a.fill_(2)
    graph.replay()
    assert (found == 228).all()


@pytest.mark.slow
def test_tuning_returns_options_that_are_right(gpu, capsys):
    a, b = integers(48, 1024, **HALF), integers(1024, 200, **HALF)
    tuned = gemm.tune(a, b, tiles=1, out_dtype=torch.float32)
    assert tuned.gain >= 1 and (tuned.config is None) == (tuned.options == {})
    assert_equal(gemm.matmul(a, b, out_dtype=torch.float32, **tuned.options), a.float() @ b.float())
    assert "compiled 1 of 1" in capsys.readouterr().err


def start(added):
    program = f"""
import gemm, torch
a = torch.ones(64, 64, device="cuda")
print(flush=True)
assert (gemm.matmul(a, a, config=gemm.Config(tile=(32, 32)), epilogue="value + {added}").cpu() == 64 + {added}).all()
"""
    return subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE)


@pytest.mark.slow
def test_the_cache_survives_a_race_and_a_kill(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path))
    killed, *others = (start(1) for _ in range(8))
    killed.stdout.readline()
    time.sleep(0.3)
    killed.kill()
    killed.wait()
    assert [process.wait() for process in others] == [0] * 7


@pytest.mark.slow
def test_the_cache_may_be_damaged_stale_or_unwritable(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path))
    assert start(1).wait() == 0
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    processes = [start(1), start(2)]
    monkeypatch.delenv("GEMM_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))  # a file, so no folder can be made in it
    processes.append(start(1))
    assert [process.wait() for process in processes] == [0] * 3
    assert entry.stat().st_size == len(whole)
