"""Measures kernels that are compiled at run time: the first call, the disk cache, an epilogue, and tuning."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import torch

import gemm
from timing import captured, compare, normal, nothing, print_titles, require_gpu, synchronize

CAP = gemm.Epilogue("cap * tanh(value / cap)", cap=30.0)


def operands(m: int, n: int, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    return normal(m, k), normal(n, k).T


def first_calls() -> None:
    a, b = operands(1024, 1024, 1024)
    gemm.matmul(a, b)
    wide = gemm.Config(tile=(128, 256, 64), cluster=(2, 1), stages=4)
    for label, call in (
        ("a Config, and loading NVRTC", partial(gemm.matmul, config=gemm.Config(tile=(128, 128)))),
        ("a Config", partial(gemm.matmul, config=wide)),
        ("a Config, a bias and GELU", partial(gemm.matmul, config=wide, bias=a[0], activation="gelu")),
        ("a Config and an epilogue", partial(gemm.matmul, config=wide, epilogue=CAP)),
    ):
        synchronize()
        start = time.perf_counter()
        call(a, b)
        synchronize()
        print(f"  {label:<32} {1e3 * (time.perf_counter() - start):8.1f} ms", flush=True)


def stock_cap(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return 30 * torch.tanh(a @ b / 30)


def soft_caps() -> None:
    print_titles()
    for m, n, k in ((4096, 4096, 4096), (8192, 32000, 2048), (16, 32000, 4096)):
        a, b = operands(m, n, k)
        ours = captured(partial(gemm.matmul, a, b, epilogue=CAP))
        compare(f"soft cap, {m} x {n} x {k}", captured(partial(stock_cap, a, b)), ours, 7)
        compare("  against PyTorch's product alone", captured(partial(torch.matmul, a, b)), ours, 7)


def host_costs() -> None:
    a, b = operands(64, 64, 64)
    plain = partial(gemm.matmul, a, b, gemm.matmul(a, b))
    for label, own in (
        ("a Config", partial(plain, config=gemm.Config())),
        ("an epilogue", partial(plain, epilogue=CAP)),
    ):
        compare(f"the host's time, plain against {label}", plain, own, 7, 200, wait=nothing)


def tuning() -> None:
    for m, n, k in ((4096, 4096, 4096), (1000, 3000, 2000), (96, 5120, 1536)):
        start = time.perf_counter()
        tuned = gemm.tune(*operands(m, n, k), progress=False)
        print(f"tune, {m} x {n} x {k}, in {time.perf_counter() - start:.1f} s: {tuned}", flush=True)


def cold_and_cached() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for state in ("empty", "filled"):
            print(f"First calls in a new process, with the cache {state}", flush=True)
            subprocess.run(
                [sys.executable, __file__, "calls"], env={**os.environ, "GEMM_CACHE_DIR": folder}, check=True
            )


def main() -> None:
    parts = {"cache": cold_and_cached, "epilogue": soft_caps, "host": host_costs, "tune": tuning, "calls": first_calls}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    require_gpu()
    part()


if __name__ == "__main__":
    main()
