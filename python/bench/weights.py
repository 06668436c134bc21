"""Packed weights against cuBLASLt in bfloat16, on Llama-3 8B's layers and on layers of experts.

Before each product, another kernel writes a few elements of its activations, as happens in a model. The time of those
kernels alone is taken off. The weights rotate through several times the L2 cache.
"""

import argparse
import math
from collections.abc import Callable

import torch

import gemm
from timing import Step, captured, in_turns, normal, print_titles, replay_us, report, report_mean, require_gpu

LAYERS = [(6144, 4096), (28672, 4096), (4096, 14336)]  # N x K
EXPERTS = [(8, 4096, 14336), (32, 5760, 2880), (128, 1536, 2048)]  # E x N x K
ROTATED_BYTES = 200e6

Product = Callable[[int], object]  # with the weights of this index


def between(x: torch.Tensor, products: list[Product], count: int, rounds: int) -> list[float]:
    """The median time of each product. The GPU gets no rests: a timed replay follows another of the same graph."""

    def graph(product: Product) -> Step:
        def steps() -> None:
            for index in range(count):
                x[0, :8].fill_(0.5)
                product(index)

        return captured(steps)

    replays = [graph(product) for product in (lambda _: None, *products)]
    alone, *totals = in_turns(lambda replay: replay_us(replay, before=replay), replays, rounds, warm_up=False)
    return [(total - alone) / count for total in totals]


def packed_copies(dense: torch.Tensor, arguments: argparse.Namespace) -> list[gemm.PackedWeight]:
    def pack() -> gemm.PackedWeight:
        return gemm.PackedWeight.from_dense(dense, arguments.type, arguments.group_size, arguments.zero_points)

    first = pack()
    return [first, *(pack() for _ in range(math.ceil(ROTATED_BYTES / first.nbytes) - 1))]


def time_layer(n: int, k: int, arguments: argparse.Namespace) -> list[float]:
    dense = [normal(n, k) / 64 for _ in range(math.ceil(ROTATED_BYTES / (2 * n * k)))]
    packed = packed_copies(dense[0], arguments)

    def ratio(m: int) -> float:
        x = normal(m, k)
        exact = x[:64].float() @ packed[0].dequantize(torch.float32).T
        if not (gemm.linear(x, packed[0])[:64] - exact).norm() < 0.01 * exact.norm():
            raise SystemExit(f"the result of {m}x{n}x{k} is wrong")
        products: list[Product] = [
            lambda i: torch.nn.functional.linear(x, dense[i % len(dense)]),
            lambda i: gemm.linear(x, packed[i % len(packed)]),
        ]
        stock, ours = between(x, products, len(packed) * (2 if m <= 1024 else 1), arguments.rounds)
        return report(f"{arguments.type} {m}x{n}x{k}", stock, ours)

    return [ratio(m) for m in arguments.rows]


def time_experts(experts: int, n: int, k: int, rows: int, arguments: argparse.Namespace) -> None:
    """Against our own dense product with the same weights, and with as many rows as an expert has on average."""
    dense = normal(experts, n, k) / 64
    grouped, whole = packed_copies(dense, arguments), packed_copies(dense.view(-1, k), arguments)
    x = normal(experts * rows, k)
    shares = (0.5 + torch.rand(experts, device="cuda")).cumsum(0)
    ends = (shares / shares[-1] * len(x)).round().int()
    products: list[Product] = [
        lambda i: gemm.linear(x[:rows], whole[i % len(whole)]),
        lambda i: gemm.grouped_matmul(x, grouped[i % len(grouped)], ends),
    ]
    plain, ours = between(x, products, 4, arguments.rounds)
    report(f"{arguments.type} {experts} experts of {rows}x{n}x{k}, against dense", plain, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--type", default="int4", choices=["int4", "mxfp4", "nvfp4", "int8", "e4m3"])
    parser.add_argument("--group-size", type=int)
    parser.add_argument("--zero-points", action="store_true")
    parser.add_argument("--rows", type=int, nargs="*", default=[1, 16, 64, 256, 4096], help="the values of M")
    parser.add_argument("--expert-rows", type=int, nargs="*", default=[8, 32], help="each expert's, on average")
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    require_gpu()
    torch.manual_seed(0)
    torch.backends.cuda.preferred_blas_library("cublaslt")
    print_titles()
    ratios = [time_layer(n, k, arguments) for n, k in LAYERS]
    for m, column in zip(arguments.rows, zip(*ratios, strict=True), strict=True):
        report_mean(f"{arguments.type}, geometric mean at M = {m}", column)
    for rows in arguments.expert_rows:
        for experts, n, k in EXPERTS:
            time_experts(experts, n, k, rows, arguments)


if __name__ == "__main__":
    main()
