"""`gemm.quantize` as an operator."""

import math

import torch
from torch import Tensor

from gemm._quantize import by_rows, quantize_now, sides_of
from gemm.torch._operators import is_unobserved, library

library.define("quantize(Tensor x, bool tall, bool wide) -> (Tensor, Tensor)", tags=(torch.Tag.pt2_compliant_tag,))
QUANTIZE = torch.ops.gemm.quantize.default


def quantize(x: Tensor, block: tuple[int, int] = (1, 128)) -> tuple[Tensor, Tensor]:
    """`gemm.quantize` as the operator torch.ops.gemm.quantize. Neither result has a gradient."""
    x = x.detach()
    result: tuple[Tensor, Tensor] = (quantize_now if is_unobserved(x) else QUANTIZE)(x, *sides_of(block))
    return result


def _run(x: Tensor, tall: bool, wide: bool) -> tuple[Tensor, Tensor]:
    return quantize_now(x.contiguous(), tall, wide)  # Then the results' strides follow from the shapes alone.


def _fake(x: Tensor, tall: bool, wide: bool) -> tuple[Tensor, Tensor]:
    if x.ndim < (2 if tall else 1):
        raise ValueError(f"x has shape {tuple(x.shape)}, which has too few dimensions for these blocks")
    columns = (x.shape[-1] + 127) // 128 if wide else x.shape[-1]
    padded_rows = (math.prod(x.shape[:-1]) + 3) // 4 * 4
    shape = (*x.shape[:-2], (x.shape[-2] + 127) // 128, columns) if tall else (columns, padded_rows)
    scales = x.new_empty(shape, dtype=torch.float32)
    return x.new_empty(x.shape, dtype=torch.float8_e4m3fn), scales if tall else by_rows(scales, x.shape[:-1])


library.impl(QUANTIZE, _run, "CompositeExplicitAutograd")
torch.library.register_fake(QUANTIZE, _fake, lib=library)
