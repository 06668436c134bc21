"""Measures grouped products against torch._grouped_mm, and Qwen3's expert layer against transformers, in bf16.

A ratio is the peer's time over gemm's, so above 1 gemm is faster. Each expert's share of the rows is the square of a
uniform random number. Products are timed in CUDA graphs, each after a small kernel that writes to its A, whose own time
is taken off. The bound is 2 us plus the longer of the card's times for the bytes and for the operations.
"""

import argparse
import copy
import functools
import statistics
from typing import NamedTuple

import torch
from torch import Tensor

import gemm
import gemm.torch
from timing import between_us, captured, compare, normal, print_titles, report, report_errors, report_mean, require_gpu

SECTIONS = ("products", "layer")
# Experts, N and K of both products in Mixtral 8x7B, Qwen3-30B-A3B and a shard of DeepSeek-V3.
SHAPES = ("8x28672x4096", "8x4096x14336", "128x1536x2048", "128x2048x768", "32x4096x7168", "32x7168x2048")
GRADIENT_ROWS = 32768
COLD_BYTES = 10**9  # The weights that take turns are at least this large, so that none stay in the L2.


class Card(NamedTuple):
    bytes_per_us: float
    operations_per_us: float

    def bound_us(self, moved: int, operations: int) -> float:
        return 2 + max(moved / self.bytes_per_us, operations / self.operations_per_us)


def measure_card(rounds: int) -> Card:
    """The better of PyTorch's and gemm's dense products, on a shape that memory limits and on one that it does not."""
    functions = torch.matmul, gemm.matmul
    weight, square = normal(131072, 4096), normal(8192, 8192)
    card = Card(
        weight.nbytes / min(between_us(functions, [(normal(8, 4096), weight.T)], rounds)),
        2 * 8192**3 / min(between_us(functions, [(square, square.T)], rounds)),
    )
    print(f"the card reaches {card.bytes_per_us / 1e6:.2f} TB/s and {card.operations_per_us / 1e6:.0f} TFLOP/s")
    return card


def draw_shares(experts: int) -> Tensor:
    return torch.rand(experts, dtype=torch.float64).square()


def measure_row(name: str, rows: int, gradient: bool, card: Card, rounds: int) -> tuple[float, float]:
    """Returns the ratio, and the share of the bound that gemm reaches."""
    experts, n, k = map(int, name.split("x"))
    shares = draw_shares(experts).cumsum(0)
    ends = (rows * shares / shares[-1]).round().int().cuda()
    used = ends.diff(prepend=ends.new_zeros(1)) > 0
    sets: list[tuple[Tensor, ...]] = [
        (normal(rows, n).T, normal(rows, k), ends) if gradient else (normal(rows, k), normal(experts, n, k).mT, ends)
        for _ in range(-(-COLD_BYTES // (2 * experts * n * k)))
    ]
    functions = torch._grouped_mm, gemm.grouped_matmul
    theirs, ours = (function(*sets[0])[used if gradient else slice(None)] for function in functions)
    if not (ours - theirs).norm() <= 2**-8 * theirs.norm():
        raise SystemExit(f"{name}x{rows}: the results differ")
    peer_us, our_us = between_us(functions, sets, rounds)
    moved = 2 * (rows * (n + k) + (experts if gradient else int(used.sum())) * n * k)
    share = card.bound_us(moved, 2 * rows * n * k) / our_us
    label = f"{name}x{rows}{', the weight gradient' if gradient else ''}"
    return report(label, peer_us, our_us, f"{share:>5.0%} of the bound"), share


def measure_products(arguments: argparse.Namespace) -> None:
    card = measure_card(arguments.rounds)
    for rows, gradient in (*((rows, False) for rows in arguments.rows), (GRADIENT_ROWS, True)):
        figures = [measure_row(name, rows, gradient, card, arguments.rounds) for name in arguments.shapes]
        ratios, shares = zip(*figures, strict=True)
        report_mean("  geometric mean", ratios, f"{statistics.geometric_mean(shares):>5.0%} of the bound")


def measure_layer(arguments: argparse.Namespace) -> None:
    from transformers import Qwen3MoeConfig
    from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

    sizes = {"hidden_size": 2048, "moe_intermediate_size": 768, "num_experts": 128}
    with torch.device("cuda"):
        stock = Qwen3MoeExperts(Qwen3MoeConfig(**sizes, experts_implementation="grouped_mm")).bfloat16()
    for parameter in stock.parameters():
        torch.nn.init.normal_(parameter, std=0.02)
    ours, exact = copy.deepcopy(stock), copy.deepcopy(stock).float()
    gemm.torch.accelerate(ours)
    exact.config._experts_implementation = "eager"

    for tokens in arguments.tokens:
        choices = draw_shares(128).expand(tokens, -1).multinomial(8).cuda()
        x, weights = normal(tokens, 2048), normal(tokens, 8).softmax(1)
        label = f"Qwen3's expert layer, {tokens} tokens"
        with torch.no_grad():
            first, second = (functools.partial(layer, x, choices, weights) for layer in (stock, ours))
            report_errors(label, first(), second(), exact(x.float(), choices, weights.float()))
            compare(f"{label}, eager", first, second, arguments.rounds)
            compare(f"{label}, in a graph", captured(first), captured(second), arguments.rounds)
        inputs = x.clone().requires_grad_(), choices, weights.clone().requires_grad_()
        first, second = (functools.partial(both_passes, layer, inputs, x) for layer in (stock, ours))
        compare(f"{label}, with backward", first, second, arguments.rounds, steps=2)


def both_passes(layer: torch.nn.Module, inputs: tuple[Tensor, Tensor, Tensor], upstream: Tensor) -> None:
    torch.autograd.grad(layer(*inputs), [inputs[0], inputs[2], *layer.parameters()], upstream)


def shape(text: str) -> str:
    experts, n, k = map(int, text.split("x"))
    if min(experts, n, k) < 1 or n % 8 or k % 8:
        raise argparse.ArgumentTypeError("each must be positive, and PyTorch needs multiples of 8 for N and K")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=SECTIONS, help="what to measure")
    parser.add_argument("--shapes", nargs="+", type=shape, default=SHAPES, help="as EXPERTSxNxK")
    parser.add_argument("--rows", nargs="+", type=int, default=[64, 1024, 32768], help="in all groups together")
    parser.add_argument("--tokens", nargs="+", type=int, default=[16, 4096], help="for the layer")
    parser.add_argument("--rounds", type=int, default=5, help="of timing, for each figure")
    parser.add_argument("--seed", type=int, default=0, help="of the groups' sizes")
    arguments = parser.parse_args()
    if min(*arguments.rows, *arguments.tokens, arguments.rounds) < 1:
        parser.error("rows, tokens and rounds must be at least 1")
    require_gpu()
    print_titles()
    for section, measure in zip(SECTIONS, (measure_products, measure_layer), strict=True):
        if section in arguments.sections:
            torch.manual_seed(arguments.seed)
            measure(arguments)


if __name__ == "__main__":
    main()
