"""The shapes and types of the operators' results, for tracing and for the meta device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemm._call import GATED, Call
from gemm.torch._operators import (
    GROUPED_MATMUL,
    LINEAR,
    LINEAR_BACKWARD,
    LINEAR_KEEPING,
    MATMUL,
    MLP,
    STACKED_LINEAR,
    check_activation,
    library,
)


def result_dtype(call: Call) -> torch.dtype:
    if call.out_dtype is not None:
        return call.out_dtype
    if call.a.element_size() > 1:
        return call.a.dtype
    return torch.bfloat16 if call.a.is_floating_point() else torch.int32


def _matmul(*arguments: Any) -> Tensor:
    call = Call(*arguments)
    a, b = call.a, call.b
    check_activation(call.activation)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("an operand has no dimensions: it needs at least one")
    if a.dtype != b.dtype and (a.element_size() > 1 or b.element_size() > 1):
        raise TypeError(f"A is {a.dtype} and B is {b.dtype}: they cannot be multiplied")
    depth = b.shape[-2] if b.ndim > 1 else b.shape[0]
    torch._check_value(a.shape[-1] == depth, lambda: f"a has shape {tuple(a.shape)}, but b's K is {depth}")
    columns = [b.shape[-1]] if b.ndim > 1 else []
    if call.activation in GATED:
        n = columns[0] if columns else 1
        torch._check_value(n % 2 == 0, lambda: f"N is {n}, but a gated activation needs two equal halves")
        columns = [n // 2]
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batch, *a.shape[-2:-1], *columns), dtype=result_dtype(call))


def _grouped_matmul(a: Tensor, b: Tensor, ends: Tensor, gather: Tensor | None = None, *options: Any) -> Tensor:
    if b.ndim == 2:
        return _matmul(a.expand(ends.shape[0], -1, -1), b, *options)
    rows = (a if gather is None else gather).shape[0]
    return _matmul(a.new_empty((rows, a.shape[1])), b.new_empty(b.shape[1:]), *options)


def _linear(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return _matmul(x, weight.t(), *rest)


def _stacked_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str | None = None
) -> Tensor:
    return _linear(x, torch.cat(list(weights)), None, activation)


def _mlp(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str, w2: Tensor, *_: Any
) -> Tensor:
    return _linear(_stacked_linear(x, weights, biases, activation), w2)


def _linear_keeping(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str, _residual: Tensor | None
) -> tuple[Tensor, Tensor]:
    return _stacked_linear(x, weights, biases, activation), _stacked_linear(x, weights, biases)


def _linear_backward(
    gradient: Tensor, weights: Sequence[Tensor], _activation: str | None, saved: Tensor | None, sums: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    columns = (weights[0] if saved is None else saved).shape[-1]
    return gradient.new_empty((*gradient.shape[:-1], columns)), gradient.new_empty(columns if sums else 0, dtype=sums)


torch.library.register_fake(MLP, _mlp, lib=library)
torch.library.register_fake(LINEAR_KEEPING, _linear_keeping, lib=library)
torch.library.register_fake(LINEAR_BACKWARD, _linear_backward, lib=library)
torch.library.register_fake(MATMUL, _matmul, lib=library)
torch.library.register_fake(GROUPED_MATMUL, _grouped_matmul, lib=library)
torch.library.register_fake(LINEAR, _linear, lib=library)
torch.library.register_fake(STACKED_LINEAR, _stacked_linear, lib=library)
