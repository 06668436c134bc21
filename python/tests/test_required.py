"""f16 products on sm90 through stated Configs, on ragged sizes and at the worst stated alignment."""

import itertools

import pytest
import torch

import gemm
from support import assert_equal

ORDERS = {"T": "row_major", "N": "column_major"}
DTYPES = {"f16": torch.float16, "f32": torch.float32}
POISON = -777.0


def config(layouts, alignments, output, accumulator, tile, cluster=(1, 1), math="wgmma", **fields):
    a, b, d = map(gemm.Operand, ("f16", "f16", output), map(ORDERS.get, layouts), alignments)
    return gemm.Config(
        arch="sm90", a=a, b=b, d=d, accumulator=accumulator, math=math, tile=tile, cluster=cluster, **fields
    )


ALIGNED, WIDE, SQUARE = (8, 8, 8), (8, 8, 4), (128, 128, 32)
CONFIGS = [
    config("NNN", ALIGNED, "f16", "f32", SQUARE, stages=3),
    *(config(layouts, ALIGNED, "f16", "f32", SQUARE) for layouts in ("NNT", "NTN", "NTT", "TNN")),
    *(config("TNT", (4, 4, 8), "f16", accumulator, SQUARE) for accumulator in ("f32", "f16")),
    config("TNT", ALIGNED, "f16", "f16", SQUARE),
    config("TNT", ALIGNED, "f16", "f32", (64, 64, 64), stages=5),
    config("TNT", (2, 2, 2), "f16", "f16", SQUARE),
    config("TTN", ALIGNED, "f16", "f16", (64, 128, 64), (2, 2)),
    *(config(layouts, WIDE, "f32", "f32", (64, 128, 64), (2, 2)) for layouts in ("TNN", "NTN", "NNN")),
    *(config("TTN", WIDE, "f32", "f32", (64, 128, 64), cluster) for cluster in ((1, 4), (2, 4), (4, 1), (4, 2))),
    *(
        config("TTN", WIDE, "f32", "f32", (128, 128, 64), cluster, schedule=schedule)
        for cluster in ((1, 1), (2, 1))
        for schedule in ("pingpong", "cooperative")
    ),
    *(
        config(layouts, (1, 1, 1), "f16", accumulator, (m, n, 8), math="simt", stages=2)
        for layouts, accumulator, m, n in (
            ("NNN", "f32", 128, 128),
            ("TNN", "f32", 64, 128),
            ("NTN", "f32", 128, 64),
            ("TTN", "f32", 64, 64),
            ("NNT", "f16", 128, 128),
        )
    ),
]


def laid_out(operand, batches, rows, columns):
    """A poisoned buffer and its view. Below 16 bytes, its start and pitch are odd multiples of the alignment."""
    dtype, step = DTYPES[operand.type], operand.alignment
    lines, length = (rows, columns) if operand.order == "row_major" else (columns, rows)
    pitch = (-(-length // step) | (step * dtype.itemsize < 16)) * step
    buffer = torch.full((batches * lines * pitch + 128 * step,), POISON, dtype=dtype, device="cuda")
    view = buffer.as_strided((batches, lines, length), (lines * pitch, pitch, 1), 63 * step)
    return buffer, view if operand.order == "row_major" else view.mT


def expect_right(stated, m, n, k, batches):
    a, b, c = (
        laid_out(stated.a, batches, m, k)[1],
        laid_out(stated.b, batches, k, n)[1],
        laid_out(stated.d, batches, m, n)[1],
    )
    for exact in (True, False):
        for operand in (a, b, c):
            operand.copy_(
                torch.randint(-1, 2, operand.shape, device="cuda")
                if exact
                else torch.randn(operand.shape, device="cuda")
            )
        buffer, d = laid_out(stated.d, batches, m, n)
        gemm.matmul(a, b, d, beta=2, c=c, config=stated)
        expected = a.double() @ b.double() + 2 * c.double()
        if exact:
            assert_equal(d.double(), expected)
        else:
            sum_error = (2**-10 if stated.accumulator == "f16" else 2**-22) * (4 + k**0.5)
            bound = sum_error * (a.double().abs() @ b.double().abs() + 2 * c.abs())
            bound += torch.finfo(d.dtype).eps * expected.abs() + 2**-23
            assert ((d - expected).abs() <= bound).all(), (m, n, k, batches)
        d.fill_(POISON)
        assert (buffer == POISON).all(), (m, n, k, batches)


@pytest.mark.parametrize("stated", CONFIGS, ids=lambda stated: str(CONFIGS.index(stated)))
def test_a_stated_config_is_right(gpu, stated):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm90")
    plan = stated.plan()
    step, depth = plan.a.alignment, plan.tile[2] * plan.stages
    assert (plan.math, plan.tile, plan.cluster) == (stated.math, stated.tile, stated.cluster)
    assert plan.loader == {8: "tma", 4: "cp_async", 2: "cp_async", 1: "registers"}[step]
    assert stated.schedule is None or (plan.schedule, plan.store) == (stated.schedule, "tma")
    sizes = (step, 512 - 3 * step), (step, 512 - 2 * step), (step, depth - step, 3 * depth - step), (1, 2, 3, 5, 7)
    for m, n, k, batches in itertools.product(*sizes):
        expect_right(stated, m, n, k, batches)
    expect_right(stated, 4096 - step, 4096 - step, depth + step, 1)  # Every block has several tiles.
