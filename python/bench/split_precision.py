"""Measures the error of split precision against f64, over that of gemm's plain f32 or c32, as Frobenius norms."""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor

import gemm
from timing import require_gpu


def normal(size: int) -> Tensor:
    return torch.randn(size, size, device="cuda")


def positive(size: int) -> Tensor:
    return torch.rand(size, size, device="cuda")


def wide_span(size: int) -> Tensor:
    return normal(size).sign() * torch.exp2(80 * positive(size) - 40)


def relative_error(draw: Callable[[int], Tensor], size: int, is_complex: bool) -> float:
    a, b = (torch.complex(draw(size), draw(size)) if is_complex else draw(size) for _ in range(2))
    wide = torch.complex128 if is_complex else torch.float64
    exact = a.to(wide) @ b.to(wide)
    return float((gemm.matmul(a, b, precision="split") - exact).norm() / (gemm.matmul(a, b) - exact).norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1024, 4096], help="of the square matrices")
    sizes = parser.parse_args().sizes
    require_gpu()
    torch.manual_seed(0)
    for name in ("f32", "c32"):
        for size in sizes:
            errors = (
                f"{draw.__name__} {relative_error(draw, size, name == 'c32'):.2f}"
                for draw in (normal, positive, wide_span)
            )
            print(f"{name}, {size}^3: {', '.join(errors)}", flush=True)


if __name__ == "__main__":
    main()
