"""Timing Configs beyond the built-in kernels."""

from __future__ import annotations

import dataclasses
import math
import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from gemm._call import Call, Options
from gemm._config import Config
from gemm._extension import native
from gemm._frameworks import framework_of
from gemm._own import Epilogue, own_call
from gemm._weights import Operand, as_operand

if TYPE_CHECKING:
    from typing_extensions import Unpack

FINALISTS = 3
FINAL_ROUNDS = 7


class Tuned(NamedTuple):
    """The fastest way to run a product, for `gemm.matmul(a, b, **tuned.options)`."""

    options: dict[str, Any]  # the Config and how it splits K; empty if matmul's own choice was fastest
    microseconds: float
    gain: float  # the time of matmul's own choice, over that

    @property
    def config(self) -> Config | None:
        return self.options.get("config")


class Trial(NamedTuple):
    config: Config | None = None
    split_k: int = 0
    reduction: str | None = None

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class Tuner:
    def __init__(self, call: Call, epilogue: Epilogue | str | None, progress: bool) -> None:
        self.framework = framework_of(type(call.a))
        self.call, self.epilogue, self.progress = call, epilogue, progress
        self.out: Any = None
        self.out = native.matmul(*self.arguments(Trial()))  # All trials write here.
        self.times = {Trial(): self.time(Trial())}

    def arguments(self, trial: Trial) -> tuple[Any, ...]:
        own, call = own_call(self.framework, self.call, self.out, trial.config, self.epilogue)
        if trial.split_k or trial.reduction:
            call = call._replace(split_k=trial.split_k, reduction=trial.reduction)
        return self.framework, self.out, None, None, None, own, *call

    def time(self, trial: Trial) -> float:
        return native.time(*self.arguments(trial))

    def is_valid(self, trial: Trial) -> bool:
        try:
            native.explain(*self.arguments(trial))
        except (ValueError, TypeError):
            return False
        return True

    def measure(self, trials: list[Trial]) -> None:
        """Compiles on all cores, and then times one at a time, with nothing else on the GPU."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            runs = [pool.submit(native.matmul, *self.arguments(trial)) for trial in trials]
            for done, run in enumerate(runs, 1):
                run.result()
                self.show(f"compiled {done} of {len(trials)}")
        for done, trial in enumerate(trials, 1):
            self.times[trial] = self.time(trial)
            self.show(f"timed {done} of {len(trials)}")

    def fastest(self, count: int) -> list[Trial]:
        return sorted((trial for trial in self.times if trial.config), key=self.times.__getitem__)[:count]

    def show(self, doing: str, end: str = "") -> None:
        if self.progress:
            line = f"matmul takes {self.times[Trial()]:.1f} us, the best {min(self.times.values()):.1f} us; {doing}"
            print(f"\rgemm.tune: {line:<70}", end=end, file=sys.stderr, flush=True)


def _shapes(is_packed: bool) -> Iterator[Config]:
    """Tiles for every policy. The rules leave those of the one that the operands get."""
    if is_packed:
        yield from (Config(tile=(m, n)) for m in range(16, 257, 16) for n in (128, 256))
        return
    for m in (64, 128, 192, 256):
        for n in (8, *range(16, 257, 16)):
            for schedule in ("cooperative", "pingpong", "cooperative_n"):
                yield Config(tile=(m, n), schedule=schedule)
    for m in (32, 64, 128, 256):
        for n in (16, 32, 64, 96, 128, 256):
            for policy in ("mma", "simt"):
                yield Config(tile=(m, n), math=policy)


def _tiles(config: Config | None, m: int, n: int, batches: int) -> int:
    rows, columns = (config and config.tile) or (1, 1)
    return math.ceil(m / rows) * math.ceil(n / columns) * batches


def _rough_cost(config: Config, waves: int) -> int:
    """The waves, times what a tile multiplies and loads for each k. It only decides which tiles are timed."""
    rows, columns = config.tile or (1, 1)
    return waves * (rows * columns + 48 * (rows + columns))


def _variations(trial: Trial, k_step: int, most_slices: int | None) -> Iterator[Trial]:
    config = trial.config or Config()
    for cluster in ((2, 1), (1, 2), (2, 2), (4, 1), (1, 4)):
        yield Trial(dataclasses.replace(config, cluster=cluster))
    for depth in (k_step // 2, 2 * k_step):
        yield Trial(dataclasses.replace(config, tile=(*(config.tile or ()), depth)))
    for stages in (3, 4, 6):
        yield Trial(dataclasses.replace(config, stages=stages))
    if most_slices is not None:
        yield Trial(config, 0, "stream_k")
        yield from (Trial(config, slices, "cluster") for slices in (2, 4, 8) if slices <= most_slices)
        yield from (Trial(config, slices, "parallel") for slices in (2, 4, 8, 16, 32) if slices <= most_slices)


def tune(
    a: Any,
    b: Any,
    *,
    epilogue: Epilogue | str | None = None,
    tiles: int = 16,
    progress: bool = True,
    **options: Unpack[Options],
) -> Tuned:
    """Times Configs on `gemm.matmul(a, b, epilogue=epilogue, **options)`, and returns the fastest with its gain.

    It tries the `tiles` most promising tiles and schedules, and then other clusters, stages and splits of K for the
    best few. Each new kernel takes a core a few seconds to compile. Progress goes to stderr. No argument is written to.
    """
    if tiles < 1:
        raise ValueError(f"tiles is {tiles}: it must be at least 1")
    if options.get("kernel") is not None:
        raise TypeError("tune chooses the kernel, so it does not take one")
    call = Call(a, as_operand(b), **options)
    tuner = Tuner(call, epilogue, progress)

    b = call.b
    m, n = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
    batches = math.prod(tuner.out.shape[: -(a.ndim > 1) - (b.ndim > 1) or None])
    if b.ndim <= 2:
        m, batches = m * batches, 1
    valid = [config for config in _shapes(isinstance(b, Operand)) if tuner.is_valid(Trial(config))]
    if not valid:
        native.explain(*tuner.arguments(Trial(Config())))  # raises the reason
    for slower in ("simt", "mma"):
        valid = [config for config in valid if config.math != slower] or valid
    sms = call.max_sms or native.count_sms(a.__dlpack_device__()[1])
    valid.sort(key=lambda config: _rough_cost(config, math.ceil(_tiles(config, m, n, batches) / sms)))
    tuner.measure([Trial(config) for config in valid[:tiles]])

    may_split = not (call.split_k or call.reduction or call.batch_invariant)
    k_step = 8 if valid[0].math == "simt" else 128 // a.dtype.itemsize
    varied: list[Trial] = []
    for trial in tuner.fastest(FINALISTS):
        most_slices = 2 * sms // max(_tiles(trial.config, m, n, batches), 1)  # More would only need more memory.
        varied += _variations(trial, k_step, most_slices if may_split else None)
    tuner.measure([trial for trial in varied if tuner.is_valid(trial)])

    # The least of many times is partly luck, so the best are timed again, in turn with matmul's own choice.
    finalists = [Trial(), *tuner.fastest(FINALISTS)]
    rounds = [[tuner.time(trial) for trial in finalists] for _ in range(FINAL_ROUNDS)]
    tuner.times = dict(zip(finalists, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    best = min(finalists, key=tuner.times.__getitem__)
    gain = tuner.times[Trial()] / tuner.times[best]
    tuner.show(f"a gain of {gain:.3f}", end="\n")
    return Tuned(best.options(), tuner.times[best], gain)
