"""What the measuring scripts share. A ratio is stock's time over gemm's, so above 1 gemm is faster."""

import statistics
import time
from collections.abc import Callable

import torch

from gemm._extension import native

DEVICE = native.DEVICE
STEPS = 8  # in each round of timing

Step = Callable[[], object]
synchronize = torch.get_device_module(DEVICE).synchronize


def nothing() -> None:
    pass


def compare(
    label: str,
    stock: Step,
    ours: Step,
    rounds: int,
    steps: int = STEPS,
    wait: Step = synchronize,
    reset: Step = nothing,
) -> None:
    """Prints the median times of rounds that take turns, so that both see the same clocks and temperature."""
    seconds: tuple[list[float], list[float]] = [], []
    for turn in range(rounds + 1):
        for side in (0, 1) if turn % 2 else (1, 0):
            step = (stock, ours)[side]
            reset()
            synchronize()
            start = time.perf_counter()
            for _ in range(steps):
                step()
            wait()
            seconds[side].append((time.perf_counter() - start) / steps)
    stock_us, our_us = (1e6 * statistics.median(times[1:]) for times in seconds)  # The first round warms up.
    print(f"{label:<52} {stock_us:>10.1f} {our_us:>10.1f} {stock_us / our_us:>6.3f}", flush=True)


def report_errors(label: str, stock: torch.Tensor, ours: torch.Tensor, exact: torch.Tensor) -> None:
    stock_error, our_error = (float((found.float() - exact).norm() / exact.norm()) for found in (stock, ours))
    print(f"{label}: relative RMS error against f32: stock {stock_error:.3e}, gemm {our_error:.3e}", flush=True)


def captured(step: Step) -> Step:
    step()  # Libraries set themselves up in their first call, which a capture would forbid.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def print_titles() -> None:
    print(f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else DEVICE}, PyTorch {torch.__version__}")
    print(f"{'':<52} {'stock us':>10} {'gemm us':>10} {'ratio':>6}", flush=True)
