"""The public functions. Each goes straight to the extension unless some part of PyTorch needs to see the call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from gemm._call import Activation, Call, Options, check_out_dtype
from gemm._groups import Groups, arrange, transposed
from gemm._weights import Operand, PackedWeight, as_operand
from gemm.torch._operators import (
    AUTOGRAD,
    GROUPED_MATMUL,
    LINEAR,
    MATMUL,
    MLP,
    NOBODY,
    in_groups,
    is_unobserved,
    needs_gradient,
    observer,
    run_grouped_matmul,
    run_linear,
    run_matmul,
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
    if isinstance(call.b, Operand):
        return _with_packed(call, out)
    if is_unobserved(out, *call.arrays()):
        return run_matmul(*call, out=out)
    if out is None:
        return MATMUL(*call)
    return out.copy_(_fitting(out, MATMUL(*call._replace(out_dtype=out.dtype))))


def _fitting(out: Tensor, result: Tensor) -> Tensor:
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result has shape {tuple(result.shape)}")
    return result


def _with_packed(call: Call, out: Tensor | None, ends: Tensor | None = None, gather: Tensor | None = None) -> Tensor:
    if out is None:
        return packed_matmul(call, ends, gather)
    result = _fitting(out, packed_matmul(call._replace(out_dtype=out.dtype), ends, gather))
    return out.copy_(result if ends is None else in_groups(result, ends, out))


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
    if groups is None:
        return matmul(a, b, out, **dict(zip(Call._fields[2:], call[2:], strict=True)))
    check_out_dtype(out, call.out_dtype)
    if isinstance(call.b, Operand):
        return _with_packed(call, out, *groups)
    target = transposed(out) if turned else out
    if is_unobserved(out, *groups, *call.arrays()):
        result = run_grouped_matmul(*call[:2], *groups, *call[2:], out=target)
    elif target is None:
        result = GROUPED_MATMUL(*call[:2], *groups, *call[2:])
    else:
        result = _fitting(target, GROUPED_MATMUL(*call[:2], *groups, *call._replace(out_dtype=target.dtype)[2:]))
        target.copy_(in_groups(result, ends, target) if result.ndim == 2 else result)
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
