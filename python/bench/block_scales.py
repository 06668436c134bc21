"""Measures fp8 products with block scales against torch._scaled_mm, and what goes with them against gemm's own.

A ratio is the peer's time over gemm's, so above 1 gemm is faster. Products are timed as in experts.py: in CUDA graphs,
each after a small kernel that writes to its A, whose own time is taken off, and on weights that are not in the L2.
"""

import argparse
import functools
import sys

import torch
from torch import Tensor

import gemm
from timing import between_us, normal, print_titles, report, report_mean, require_gpu

SECTIONS = ("products", "groups", "quantize")
SHAPES = ("2112x7168", "24576x1536", "7168x16384", "4096x7168", "7168x2048")  # N x K in DeepSeek-V3
COLD_BYTES = 3 * 10**8
E4M3 = torch.float8_e4m3fn

# The first is A as bytes, which the kernel before each product can negate. Then come A, B and their scales.
Operands = tuple[Tensor, ...]


def operand_sets(m: int, n: int, k: int, block: tuple[int, int] = (128, 128), experts: int = 0) -> list[Operands]:
    a, a_scale = gemm.quantize(normal(m, k))
    weight, scale = gemm.quantize(normal(*([experts] if experts else []), n, k), block)
    copies = -(-COLD_BYTES // weight.nbytes)
    return [(a.view(torch.int8), a, weight.clone().mT, a_scale, scale.clone().mT) for _ in range(copies)]


def ours(_: Tensor, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale)


def pytorch(_: Tensor, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return torch._scaled_mm(a, b, a_scale, b_scale, out_dtype=torch.bfloat16)


def measure_products(m: int, shapes: list[tuple[int, int]], block: tuple[int, int], rounds: int) -> None:
    ratios = []
    for n, k in shapes:
        sets = operand_sets(m, n, k, block)
        expected, found = (function(*sets[0]).float() for function in (pytorch, ours))
        if not (found - expected).norm() <= 0.005 * expected.norm():
            sys.exit(f"the results of {m}x{n}x{k} differ")
        peer_us, our_us = between_us((pytorch, ours), sets, rounds)
        ratios.append(report(f"{m}x{n}x{k}", peer_us, our_us, f"{2e-6 * m * n * k / our_us:.0f} TFLOP/s"))
    report_mean(f"geometric mean at M = {m}", ratios)


def measure_groups(experts: int, rows: int, n: int, k: int, rounds: int) -> None:
    """Equal groups, against the batch of dense products that has the same operands."""
    ends = torch.arange(1, experts + 1, dtype=torch.int32, device="cuda") * rows
    order = torch.randperm(experts * rows, dtype=torch.int32, device="cuda")

    def batched(_: Tensor, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
        return ours(_, a.unflatten(0, (experts, rows)), b, a_scale.unflatten(0, (experts, rows)), b_scale)

    def grouped(gather: Tensor | None, _: Tensor, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
        return gemm.grouped_matmul(a, b, ends, gather, a_scale=a_scale, b_scale=b_scale)

    functions = batched, functools.partial(grouped, None), functools.partial(grouped, order)
    dense_us, *times = between_us(functions, operand_sets(experts * rows, n, k, experts=experts), rounds)
    for form, us in zip(("groups", "gathered groups"), times, strict=True):
        report(f"{experts} {form} of {rows}x{n}x{k}, against batches", dense_us, us)


def measure_quantize(m: int, n: int, k: int, rounds: int) -> None:
    """A gated MLP's first product with a quantised result, against the same product and a pass after it."""
    scales = torch.empty(n // 256, m, device="cuda").T

    def swiglu(out_scale: Tensor | None, _: Tensor, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> object:
        result = gemm.matmul(a, b, a_scale=a_scale, b_scale=b_scale, activation="swiglu", out_scale=out_scale)
        return gemm.quantize(result) if out_scale is None else result

    functions = functools.partial(swiglu, None), functools.partial(swiglu, scales)
    apart_us, fused_us = between_us(functions, operand_sets(m, n, k), rounds)
    report(f"swiglu {m}x{n}x{k} into e4m3, against two passes", apart_us, fused_us)
    inputs: list[Operands] = [(normal(m, k),) for _ in range(min(-(-COLD_BYTES // (2 * m * k)), 16))]
    cast_us, our_us = between_us((lambda x: x.to(E4M3), gemm.quantize), inputs, rounds)
    report(f"quantize {m}x{k}, against a plain cast", cast_us, our_us, f"{3e-6 * m * k / our_us:.2f} TB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="NxK")
    parser.add_argument("--rows", nargs="+", type=int, default=(16, 128, 4096), metavar="M")
    parser.add_argument("--per-column", action="store_true", help="give B a scale for each 128 x 1")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    require_gpu()
    torch.manual_seed(0)
    print_titles()
    if "products" in arguments.sections:
        shapes = [(int(n), int(k)) for n, k in (shape.split("x") for shape in arguments.shapes)]
        for m in arguments.rows:
            measure_products(m, shapes, (1, 128) if arguments.per_column else (128, 128), arguments.rounds)
    if "groups" in arguments.sections:
        for rows in (8, 128, 1024):
            for n, k in ((4096, 7168), (7168, 2048)):
                measure_groups(16, rows, n, k, arguments.rounds)
    if "quantize" in arguments.sections:
        for m in (16, 4096):
            measure_quantize(m, 4096, 7168, arguments.rounds)


if __name__ == "__main__":
    main()
