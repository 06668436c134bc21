"""Calls the C API on torch tensors, and checks and times a Llama-3 8B layer's projections against torch.matmul."""

import argparse
import ctypes
import statistics
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_void_p

import torch

TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 14}
ROW_MAJOR, COLUMN_MAJOR = 0, 1
PROJECTIONS = {"qkv": (6144, 4096), "output": (4096, 4096), "gate-up": (28672, 4096), "down": (4096, 14336)}  # N, K
WEIGHT_COPIES = 8  # together several times the L2 cache, as a model's layers are


class View(ctypes.Structure):
    """gemm_view of gemm.h."""

    _fields_ = (
        ("size", c_uint32),
        *((name, c_int32) for name in ("type", "order", "conjugate")),
        ("data", c_void_p),
        *((name, c_int64) for name in ("rows", "columns", "pitch", "batches", "batch_stride")),
    )


class Options(ctypes.Structure):
    """gemm_options of gemm.h."""

    _fields_ = (
        ("size", c_uint32),
        ("activation", c_int32),
        *((name, c_double) for name in ("alpha", "alpha_imaginary", "beta", "beta_imaginary")),
        *((name, c_void_p) for name in ("device_alpha", "device_beta")),
        *((name, POINTER(View)) for name in ("c", "bias", "row_scale", "column_scale")),
        *((name, c_void_p) for name in ("stream", "workspace")),
        ("workspace_bytes", c_size_t),
        *((name, c_int32) for name in ("split_k", "reduction", "batch_invariant", "max_sms")),
        *((name, c_int32) for name in ("popcount", "tf32", "fast_accumulation")),
        ("kernel", c_char_p),
    )


def view_of(tensor: torch.Tensor) -> View:
    """Describes a 2-D CUDA tensor in place. Slices and transposes need no copy."""
    rows, columns = tensor.shape
    row_stride, column_stride = tensor.stride()
    if not tensor.is_cuda or 1 not in (row_stride, column_stride):
        raise ValueError("a tensor must be on the GPU, with a stride of 1 along its rows or its columns")
    by_rows = column_stride == 1 and row_stride >= columns
    return View(
        size=ctypes.sizeof(View),
        type=TYPES[tensor.dtype],
        order=ROW_MAJOR if by_rows else COLUMN_MAJOR,
        data=tensor.data_ptr(),
        rows=rows,
        columns=columns,
        pitch=row_stride if by_rows else column_stride,
        batches=1,
    )


class Gemm:
    """libgemm.so, with the calling convention of torch.matmul."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.gemm_last_error.restype = c_char_p

    def matmul(self, a: torch.Tensor, b: torch.Tensor, *, out: torch.Tensor) -> None:
        options = Options(size=ctypes.sizeof(Options), alpha=1, stream=torch.cuda.current_stream().cuda_stream)
        arguments = [ctypes.byref(struct) for struct in (view_of(a), view_of(b), view_of(out), options)]
        needed = c_size_t()
        self.require(self.library.gemm_workspace_bytes(*arguments, ctypes.byref(needed)))
        # torch reuses memory in stream order, so the workspace may be dropped once the product is queued.
        workspace = torch.empty(needed.value, dtype=torch.uint8, device=out.device)
        options.workspace, options.workspace_bytes = workspace.data_ptr(), needed.value
        self.require(self.library.gemm_matmul(*arguments))

    def require(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.gemm_last_error().decode())


def capture(
    matmul: Callable[..., object], x: torch.Tensor, weights: torch.Tensor, out: torch.Tensor
) -> torch.cuda.CUDAGraph:
    """A graph that multiplies x by each copy of the weights in turn."""
    matmul(x, weights[0].T, out=out)  # cuBLAS cannot set itself up during a capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for weight in weights:
            matmul(x, weight.T, out=out)
    return graph


def replay_us(graph: torch.cuda.CUDAGraph) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / WEIGHT_COPIES


def compare(gemm: Gemm, m: int, n: int, k: int) -> tuple[float, float]:
    """Checks one product, and returns the microseconds that gemm and torch take for it."""
    x = torch.randn(m, 2 * k, dtype=torch.bfloat16, device="cuda")[:, k:]  # a strided view
    weights = torch.randn(WEIGHT_COPIES, n, k, dtype=torch.bfloat16, device="cuda").mul_(k**-0.5)
    ours, theirs = (torch.empty(m, n, dtype=torch.bfloat16, device="cuda") for _ in range(2))
    graphs = capture(gemm.matmul, x, weights, ours), capture(torch.matmul, x, weights, theirs)
    ours.fill_(float("nan"))  # so that only a replay can make it right
    rounds = [[replay_us(graph) for graph in graphs] for _ in range(9)]
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.05)
    gemm_us, torch_us = map(statistics.median, zip(*rounds, strict=True))
    return gemm_us, torch_us


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libgemm.so")
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 4096], help="the values of M")
    arguments = parser.parse_args()
    gemm = Gemm(arguments.library)
    if not torch.cuda.is_available():
        print("torch finds no GPU", file=sys.stderr)
        return 77
    print(f"{'projection':<10} {'M':>6} {'N':>6} {'K':>6} {'gemm us':>9} {'torch us':>9} {'ratio':>6}")
    for m in arguments.tokens:
        for name, (n, k) in PROJECTIONS.items():
            gemm_us, torch_us = compare(gemm, m, n, k)
            print(f"{name:<10} {m:>6} {n:>6} {k:>6} {gemm_us:>9.1f} {torch_us:>9.1f} {torch_us / gemm_us:>6.2f}")
    print("Every result agrees with torch.matmul.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
