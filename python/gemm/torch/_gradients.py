"""The gradients of a layer's product and of an activation.

`direct` says that nothing in PyTorch needs to see the backward pass. Its products then go straight to the extension,
with no views made for them, since making one takes the host half as long as a product does.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from gemm._call import GATE_FUNCTIONS, GATED
from gemm.torch._operators import (
    LINEAR,
    LINEAR_BACKWARD,
    NOBODY,
    activate,
    gate_and_up,
    is_transformed,
    observer,
    run_linear,
    run_linear_backward,
    run_outer_products,
)

# Vectors of ones, by device, stream, dtype and length. None is ever freed, because a CUDA graph may read it.
_ONES: dict[tuple[torch.device, int, torch.dtype, int], Tensor] = {}


def with_memory(gradient: Tensor) -> Tensor:
    """PyTorch's lazy zeros have none to multiply."""
    return gradient.clone() if gradient._is_zerotensor() else gradient


def is_direct(gradient: Tensor, *saved: Tensor | None) -> bool:
    return observer(gradient, *saved) == NOBODY and not is_legacy_batchedtensor(gradient)


def can_fuse_gradient(gradient: Tensor) -> bool:
    """The fused product has no gradient of its own, and no rule for vmap."""
    return not torch.is_grad_enabled() and not _is_batched(gradient)


def _is_batched(gradient: Tensor) -> bool:
    """Whether vmap runs this backward pass, which only PyTorch's own operators can follow."""
    return is_transformed() or bool(is_legacy_batchedtensor(gradient))


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 2 else tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def in_layout(multiply: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor, by_rows: bool) -> Tensor:
    """left.mT @ right. A gradient that has its weight's own layout is accumulated without a copy."""
    return multiply(left.mT, right) if by_rows else multiply(right.mT, left).mT


def _ones(count: int, like: Tensor) -> Tensor:
    stream = torch._C._cuda_getCurrentRawStream(like.get_device()) if like.is_cuda else 0
    key = like.device, stream, like.dtype, 1 << count.bit_length()
    if key not in _ONES:
        if like.is_cuda and torch.cuda.is_current_stream_capturing():
            return like.new_ones(count)
        _ONES[key] = like.new_ones(key[3])
    return _ONES[key][:count]


class Layer(NamedTuple):
    """What the backward pass needs to know of x @ weight.T + bias, beside the tensors."""

    transposed: bool  # whether the weight is K x N
    by_rows: bool  # whether its last stride is 1
    bias_dtype: torch.dtype | None  # None unless the bias needs a gradient

    def input_gradient(self, gradient: Tensor, weights: Sequence[Tensor], direct: bool) -> Tensor:
        if len(weights) > 1 and can_fuse_gradient(gradient):
            return (run_linear_backward if direct else LINEAR_BACKWARD)(gradient, weights, None, None, None)[0]
        weight = weights[0] if len(weights) == 1 else torch.cat(list(weights))
        if direct:
            return run_linear(gradient, weight, None, None, None, not self.transposed)
        return (F.linear if _is_batched(gradient) else LINEAR)(gradient, weight if self.transposed else weight.t())

    def gradient_before(
        self, activation: str, saved: Tensor, gradient: Tensor, weight: Tensor, sums: torch.dtype | None, direct: bool
    ) -> tuple[Tensor, Tensor]:
        """The gradient of `saved`, whose activation was this layer's input, and the sums of its columns."""
        gradient, matrix = _as_matrix(gradient), _as_matrix(saved)
        if direct:
            inner, totals = run_linear_backward(gradient, [weight], activation, matrix, sums, self.transposed)
        else:
            inner, totals = LINEAR_BACKWARD(
                gradient, [weight.t() if self.transposed else weight], activation, matrix, sums
            )
        return inner if matrix is saved else inner.view(saved.shape), totals

    def weight_gradient(self, gradient: Tensor, x: Tensor, direct: bool) -> Tensor:
        left, right = (x, gradient) if self.transposed else (gradient, x)
        if direct and self.by_rows and x.ndim > 1 and (result := run_outer_products(left, right)) is not None:
            return result
        linear = F.linear if _is_batched(gradient) else run_linear if direct else LINEAR
        return in_layout(lambda a, b: linear(a, b.t()), _as_matrix(left), _as_matrix(right), self.by_rows)

    def bias_gradient(self, gradient: Tensor, direct: bool) -> Tensor:
        """A product with a row of ones reads the gradient faster than PyTorch's sum does."""
        if direct and gradient.dtype is self.bias_dtype and gradient.itemsize == 2 and gradient.ndim > 1:
            result = run_outer_products(_ones(math.prod(gradient.shape[:-1]), gradient), gradient)
            if result is not None:
                return result
        return _as_matrix(gradient).sum(0, dtype=self.bias_dtype)


def activation_gradient(gradient: Tensor, saved: Tensor, activation: str) -> Tensor:
    """With PyTorch's kernels, which autograd can follow."""
    if activation in GATED:
        return torch.cat(_gate_gradients(gradient, *gate_and_up(saved), activation), -1)
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, saved, 0)
    if activation != "silu":
        return torch.ops.aten.gelu_backward(gradient, saved, approximate="none" if activation == "gelu" else "tanh")
    if not torch.is_grad_enabled():
        return torch.ops.aten.silu_backward(gradient, saved)
    sigmoid = saved.sigmoid()  # That operator has no gradient of its own.
    return gradient * sigmoid * (1 + saved * (1 - sigmoid))


def _gate_gradients(gradient: Tensor, gate: Tensor, up: Tensor, activation: str) -> tuple[Tensor, Tensor]:
    if function := GATE_FUNCTIONS.get(activation):
        return activation_gradient(gradient * up, gate, function), gradient * activate(gate, function)
    scaled = 1.702 * gate.clamp(max=7)
    for_gate = activation_gradient(gradient * (up.clamp(-7, 7) + 1), scaled, "silu")
    return for_gate * (gate <= 7), gradient * (F.silu(scaled) / 1.702) * (up.abs() <= 7)
