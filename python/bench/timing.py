"""What the measuring scripts share. A ratio is stock's time over gemm's, so above 1 gemm is faster."""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence

import torch

from gemm._extension import native

DEVICE = native.DEVICE
STEPS = 8  # in each round of timing
BURST_US = 1000

Step = Callable[[], object]
synchronize = torch.get_device_module(DEVICE).synchronize


def nothing() -> None:
    pass


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def in_turns(measure: Callable[[Step], float], steps: Sequence[Step], rounds: int, warm_up: bool = True) -> list[float]:
    """Each step's median. They take turns, in both orders, so that all see the same clocks and temperature."""
    samples: list[list[float]] = [[] for _ in steps]
    for turn in range(0 if warm_up else 1, rounds + 1):
        for side in range(len(steps))[:: 1 if turn % 2 else -1]:
            samples[side].append(measure(steps[side]))
    return [statistics.median(times[-rounds:]) for times in samples]


def compare(
    label: str,
    stock: Step,
    ours: Step,
    rounds: int,
    steps: int = STEPS,
    wait: Step = synchronize,
    reset: Step = nothing,
) -> None:
    """Prints the median times of a step, by the host's clock."""

    def microseconds(step: Step) -> float:
        reset()
        synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        return 1e6 * (time.perf_counter() - start) / steps

    stock_us, our_us = in_turns(microseconds, (stock, ours), rounds)
    report(label, stock_us, our_us)


def replay_us(replay: Step, before: Step) -> float:
    """The GPU's time. `before` keeps it busy while the host queues the replay, so the launch is not counted."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    before()
    start.record()
    replay()
    stop.record()
    stop.synchronize()
    return 1000 * float(start.elapsed_time(stop))


def _rest(us: float) -> Step:
    return functools.partial(torch.cuda._sleep, int(2000 * us))  # in cycles


def between_us(
    functions: Sequence[Callable[..., object]], sets: list[tuple[torch.Tensor, ...]], rounds: int
) -> list[float]:
    """Each function's median time on the sets of operands. They take turns in short bursts with equal rests.

    Each call follows a small kernel that writes to its first operand, whose own time is taken off.
    """
    first = functools.partial(functions[0], *sets[0])
    first()
    expected_us = replay_us(first, _rest(500))
    turns = sets * max(1, round(BURST_US / expected_us / len(sets)))

    def burst(function: Callable[..., object]) -> None:
        for operands in turns:
            operands[0][:1, :1].neg_()
            function(*operands)

    graphs = [captured(functools.partial(burst, function)) for function in (*functions, lambda *_: None)]
    rest = _rest(3 * expected_us * len(turns))
    *medians, touch_us = in_turns(lambda graph: replay_us(graph, rest) / len(turns), graphs, rounds)
    return [us - touch_us for us in medians]


def report(label: str, stock_us: float, our_us: float, note: str = "") -> float:
    """Prints a row, and returns its ratio."""
    print(f"{label:<52} {stock_us:>10.1f} {our_us:>10.1f} {stock_us / our_us:>6.3f} {note}".rstrip(), flush=True)
    return stock_us / our_us


def report_mean(label: str, ratios: Sequence[float], note: str = "") -> None:
    print(f"{label:<74} {statistics.geometric_mean(ratios):>6.3f} {note}".rstrip(), flush=True)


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


def require_gpu(device: str = "cuda") -> None:
    """Exits with the status of a skipped test if there is none."""
    if not torch.get_device_module(device).is_available():
        print("PyTorch finds no GPU", file=sys.stderr)
        sys.exit(77)


def print_titles() -> None:
    print(f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else DEVICE}, PyTorch {torch.__version__}")
    print(f"{'':<52} {'stock us':>10} {'gemm us':>10} {'ratio':>6}", flush=True)
