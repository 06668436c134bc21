"""Layers as steps of autograd: a plain one, or one with an activation and perhaps the layer after it.

The forward product keeps the values before the activation. With a second layer, the backward product multiplies by the
derivative there, and sums the bias's gradient, so no elementwise kernel runs between the products.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from gemm._call import GATE_FUNCTIONS, GATED
from gemm.torch._functions import linear
from gemm.torch._operators import (
    LINEAR_BACKWARD,
    LINEAR_KEEPING,
    WHOLE_TYPES,
    activate,
    gate_and_up,
    is_transformed,
    is_unobserved,
    run_linear_backward,
    run_linear_keeping,
)

_DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def can_record(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], residual: Tensor | None = None) -> bool:
    """Whether the functions below take a layer with these tensors."""
    return (
        x.dtype in _DTYPES
        and x.ndim > 0
        and all(type(tensor) in WHOLE_TYPES for tensor in (x, *weights, *biases, x if residual is None else residual))
        and all(weight.ndim == 2 for weight in weights)
        and all(bias.shape == weight.shape[:1] for bias, weight in zip(biases, weights, strict=False))
    )


def record(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str,
    *,
    residual: Tensor | None = None,
    then: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """stacked_linear(), plus a residual or followed by the layer whose weight and bias are `then`."""
    return _Activated.apply(activation, len(weights), residual, *then, x, *weights, *biases)[0]


def record_plain(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
    """A layer with no activation. A model has many, and this takes the host far less than a recorded `matmul`."""
    return _Plain.apply(x, weight, bias, residual)


def with_memory(gradient: Tensor) -> Tensor:
    """PyTorch's lazy zeros have none to multiply."""
    return gradient.clone() if gradient._is_zerotensor() else gradient


def _is_batched(gradient: Tensor) -> bool:
    """Whether vmap runs this backward pass, which only PyTorch's own operators can follow."""
    return is_transformed() or bool(is_legacy_batchedtensor(gradient))


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _input_gradient(gradient: Tensor, weights: Sequence[Tensor]) -> Tensor:
    if len(weights) > 1 and not torch.is_grad_enabled() and not _is_batched(gradient):
        return _fused_gradient(gradient, weights, None, None, None)[0]
    weight = weights[0] if len(weights) == 1 else torch.cat(list(weights))
    return F.linear(gradient, weight.t()) if _is_batched(gradient) else linear(gradient, weight.t())


def _weight_gradient(gradient: Tensor, x: Tensor, by_rows: bool) -> Tensor:
    """It has the weight's own layout, so that it is accumulated without a copy."""
    multiply = F.linear if _is_batched(gradient) else linear
    left, right = _as_matrix(gradient).t(), _as_matrix(x).t()
    return multiply(left, right) if by_rows else multiply(right, left).t()


def _bias_gradient(gradient: Tensor, dtype: torch.dtype) -> Tensor:
    return _as_matrix(gradient).sum(0, dtype=dtype)


def _activation_gradient(gradient: Tensor, saved: Tensor, activation: str) -> Tensor:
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
        return _activation_gradient(gradient * up, gate, function), gradient * activate(gate, function)
    scaled = 1.702 * gate.clamp(max=7)
    for_gate = _activation_gradient(gradient * (up.clamp(-7, 7) + 1), scaled, "silu")
    return for_gate * (gate <= 7), gradient * (F.silu(scaled) / 1.702) * (up.abs() <= 7)


def _fused_gradient(
    gradient: Tensor, weights: Sequence[Tensor], activation: str | None, saved: Tensor | None, sums: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    run = run_linear_backward if is_unobserved(gradient, saved, *weights) else LINEAR_BACKWARD
    result: tuple[Tensor, Tensor] = run(gradient, weights, activation, saved, sums)
    return result


def _split(gradient: Tensor | None, sizes: list[int]) -> Sequence[Tensor | None]:
    return [gradient] * len(sizes) if gradient is None or len(sizes) == 1 else gradient.split_with_sizes(sizes)


class _Plain(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        for_x, for_weight, for_bias, _ = context.needs_input_grad
        context.save_for_backward(x if for_weight else None, weight if for_x else None)
        context.by_rows = weight.stride(1) == 1
        context.bias_dtype = bias.dtype if bias is not None and for_bias else None
        return linear(x, weight, bias, None, residual)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        gradient = with_memory(gradient)
        return (
            None if weight is None else _input_gradient(gradient, [weight]),
            None if x is None else _weight_gradient(gradient, x, context.by_rows),
            None if context.bias_dtype is None else _bias_gradient(gradient, context.bias_dtype),
            gradient if context.needs_input_grad[3] else None,
        )


class _Activated(torch.autograd.Function):
    """The saved values are a second result, so that the gradient of a gradient can flow back through them."""

    @staticmethod
    def forward(context: Any, activation: str, count: int, *tensors: Any) -> tuple[Tensor, Tensor | None]:
        residual, w2, b2, x, *parameters = tensors
        weights, biases = parameters[:count], parameters[count:]
        if activation == "relu" and residual is None and count == 1:  # Its result has the signs that it needs.
            hidden = saved = linear(x, weights[0], biases[0] if biases else None, "relu")
        else:
            keeping = run_linear_keeping if is_unobserved(*tensors) else LINEAR_KEEPING
            hidden, saved = keeping(x, weights, biases, activation, residual)
        _, for_w2, for_b2, for_x, *for_parameters = context.needs_input_grad[2:]
        context.set_materialize_grads(False)
        context.save_for_backward(
            saved, w2, hidden if for_w2 else None, x if any(for_parameters[:count]) else None, *weights[: count * for_x]
        )
        context.activation, context.sizes = activation, [weight.shape[0] for weight in weights]
        context.by_rows = weights[0].stride(1) == 1
        context.b1_dtype = biases[0].dtype if any(for_parameters[count:]) else None
        context.b2_dtype = b2.dtype if for_b2 else None
        result = hidden if w2 is None else linear(hidden, w2, b2)
        return result, None if saved is result else saved

    @staticmethod
    def backward(context: Any, gradient: Tensor | None, of_saved: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, w2, hidden, x, *weights = context.saved_tensors
        for_w2 = for_b2 = sums = None
        inner = None if of_saved is None else with_memory(of_saved)
        if gradient is not None:
            gradient = with_memory(gradient)
            if hidden is not None:
                hidden = activate(saved, context.activation) if torch.is_grad_enabled() else hidden
                for_w2 = _weight_gradient(gradient, hidden, w2.stride(1) == 1)
            if context.b2_dtype is not None:
                for_b2 = _bias_gradient(gradient, context.b2_dtype)
            if w2 is None or inner is not None or torch.is_grad_enabled() or _is_batched(gradient):
                of_hidden = gradient if w2 is None else _input_gradient(gradient, [w2])
                through = _activation_gradient(of_hidden, saved, context.activation)
                inner = through if inner is None else inner + through
            else:
                matrices = _as_matrix(gradient), _as_matrix(saved)
                inner, sums = _fused_gradient(matrices[0], [w2], context.activation, matrices[1], context.b1_dtype)
                inner = inner.view(saved.shape)
        if inner is None:
            return (None,) * len(context.needs_input_grad)
        if context.b1_dtype is None:
            sums = None
        elif sums is None:
            sums = _bias_gradient(inner, context.b1_dtype)
        gradients = (
            *(None, None, gradient if context.needs_input_grad[2] else None, for_w2, for_b2),
            _input_gradient(inner, weights) if weights else None,
            *_split(None if x is None else _weight_gradient(inner, x, context.by_rows), context.sizes),
            *_split(sums, context.sizes),
        )
        return gradients[: len(context.needs_input_grad)]  # There may be no biases.
