"""The public functions. Each goes straight to the extension unless some part of PyTorch needs to see the call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from gemm._call import Activation, Call, Options, check_out_dtype
from gemm._groups import Groups, arrange, transposed
from gemm._weights import Operand, PackedWeight, as_operand
from gemm.torch._operators import (
    AUTOGRAD,
    LINEAR,
    MLP,
    NOBODY,
    dispatch_product,
    in_groups,
    is_unobserved,
    needs_gradient,
    observer,
    run_linear,
    run_product,
)
from gemm.torch._packed import packed_matmul
from gemm.torch._training import record_linear

if TYPE_CHECKING:
    from typing_extensions import Unpack


def matmul(
    a: Tensor, b: Tensor | PackedWeight | Operand, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`gemm.matmul` as the operator torch.ops.gemm.matmul.

    Without a `precision`, float32 operands follow torch.set_float32_matmul_precision.
    """
    call = Call(a, as_operand(b), **options)
    check_out_dtype(out, call.out_dtype)
    return _product(call, None, out)


def _product(call: Call, groups: Groups | None, out: Tensor | None) -> Tensor:
    is_packed = isinstance(call.b, Operand)
    if not is_packed and is_unobserved(out, *(() if groups is None else groups), *call.arrays()):
        return run_product(call, groups, out)
    multiply = packed_matmul if is_packed else dispatch_product
    if out is None:
        return multiply(call, groups)
    result = multiply(call._replace(out_dtype=out.dtype), groups)
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result has shape {tuple(result.shape)}")
    return out.copy_(result if groups is None or result.ndim == 3 else in_groups(result, groups.ends, out))


def grouped_matmul(
    a: Tensor,
    b: Tensor | PackedWeight | Operand,
    ends: Tensor | None = None,
    gather: Tensor | None = None,
    *,
    out: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`gemm.grouped_matmul` as the operator torch.ops.gemm.grouped_matmul."""
    call, groups, turned = arrange(Call(a, as_operand(b), **options), Groups(ends, gather))
    check_out_dtype(out, call.out_dtype)
    result = _product(call, groups, transposed(out) if turned else out)
    return out if out is not None else transposed(result) if turned else result


def linear(
    x: Tensor,
    weight: Tensor | PackedWeight,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`gemm.linear` as the operator torch.ops.gemm.linear: activation(x @ weight.T + bias) + residual."""
    if isinstance(weight, PackedWeight):
        return packed_matmul(Call(x, weight.T, bias, activation, residual))
    seen_by = observer(x, weight, bias, residual)
    if seen_by == NOBODY:
        return run_linear(x, weight, bias, activation, residual)
    result = record_linear(x, weight, bias, activation, residual, True) if seen_by == AUTOGRAD else None
    return LINEAR(x, weight, bias, activation, residual) if result is None else result


def mlp(
    x: Tensor, w1: Tensor, b1: Tensor | None, w2: Tensor, b2: Tensor | None, activation: Activation | None = "gelu"
) -> Tensor:
    """Returns activation(x @ w1.T + b1) @ w2.T + b2. For a gated activation, w1 holds the gate's rows, then up's."""
    if activation is not None and needs_gradient(x, w1, b1):
        return MLP(x, [w1], [] if b1 is None else [b1], activation, w2, b2)
    return linear(linear(x, w1, b1, activation), w2, b2)
