"""The public functions. Each goes straight to the extension unless some part of PyTorch needs to see the call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from gemm._call import Activation, Call, Options, check_out_dtype
from gemm.torch._operators import LINEAR, MATMUL, MLP, is_unobserved, needs_gradient, run_linear, run_matmul

if TYPE_CHECKING:
    from typing_extensions import Unpack


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`gemm.matmul` as the operator torch.ops.gemm.matmul.

    Without a `precision`, float32 operands follow torch.set_float32_matmul_precision.
    """
    call = Call(a, b, **options)
    check_out_dtype(out, call.out_dtype)
    if is_unobserved(out, *call.arrays()):
        return run_matmul(*call, out=out)
    if out is None:
        return MATMUL(*call)
    result = MATMUL(*call._replace(out_dtype=out.dtype))
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result has shape {tuple(result.shape)}")
    return out.copy_(result)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`gemm.linear` as the operator torch.ops.gemm.linear: activation(x @ weight.T + bias) + residual."""
    if is_unobserved(x, weight, bias, residual):
        return run_linear(x, weight, bias, activation, residual)
    return LINEAR(x, weight, bias, activation, residual)


def mlp(
    x: Tensor, w1: Tensor, b1: Tensor | None, w2: Tensor, b2: Tensor | None, activation: Activation | None = "gelu"
) -> Tensor:
    """Returns activation(x @ w1.T + b1) @ w2.T + b2. For a gated activation, w1 holds the gate's rows, then up's."""
    if activation is not None and needs_gradient(x, w1, b1):
        return MLP(x, [w1], [] if b1 is None else [b1], activation, w2, b2)
    return linear(linear(x, w1, b1, activation), w2, b2)
