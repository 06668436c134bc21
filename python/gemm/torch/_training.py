"""Layers as steps of autograd: a plain one, or one with an activation and perhaps the layer after it.

The forward product keeps the values before the activation. With a second layer, the backward product multiplies by the
derivative there, and sums the bias's gradient, so no elementwise kernel runs between the products.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemm._call import GATED
from gemm.torch._functions import linear
from gemm.torch._operators import (
    LINEAR_BACKWARD,
    LINEAR_KEEPING,
    WHOLE_TYPES,
    activate,
    is_unobserved,
    linear_by_parts,
    run_linear_backward,
    run_linear_keeping,
)

_DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def can_record(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], *others: Tensor | None) -> bool:
    """Whether `record` takes these tensors."""
    tensors = (x, *weights, *biases, *(other for other in others if other is not None))
    return (
        x.dtype in _DTYPES
        and x.ndim > 0
        and all(type(tensor) in WHOLE_TYPES for tensor in tensors)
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
    return _Step.apply(activation, len(weights), residual, then[1], then[0], x, *weights, *biases)


def record_plain(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
    """A layer with no activation. A model has many, so this takes the host half as long as a recorded `matmul`."""
    return _Plain.apply(x, weight, bias, residual)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(0) if tensor.ndim == 1 else tensor.flatten(0, -2)


def _split(gradient: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return gradient.split_with_sizes(sizes) if len(sizes) > 1 else [gradient]


def _through(
    gradient: Tensor,
    weights: Sequence[Tensor],
    activation: str | None = None,
    saved: Tensor | None = None,
    sums: bool = False,
) -> tuple[Tensor, Tensor]:
    run = run_linear_backward if is_unobserved(gradient, saved, *weights) else LINEAR_BACKWARD
    result: tuple[Tensor, Tensor] = run(gradient, weights, activation, saved, sums)
    return result


def _weight_gradient(gradient: Tensor, x: Tensor, by_rows: bool) -> Tensor:
    """It has the weight's own layout, so that it is accumulated without a copy."""
    return linear(gradient.mT, x.mT) if by_rows else linear(x.mT, gradient.mT).mT


def _activation_gradient(gradient: Tensor, saved: Tensor, activation: str) -> Tensor:
    """With PyTorch's kernels, for a gradient that no product of ours has just made."""
    if activation in GATED:
        gate, up = saved.unflatten(-1, (2, saved.shape[-1] // 2)).unbind(-2)
        function = GATED[activation]
        return torch.cat([_activation_gradient(gradient * up, gate, function), gradient * activate(gate, function)], -1)
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, saved, 0)
    if activation == "silu":
        return torch.ops.aten.silu_backward(gradient, saved)
    return torch.ops.aten.gelu_backward(gradient, saved, approximate="tanh" if activation == "gelu_tanh" else "none")


def with_memory(gradient: Tensor) -> Tensor:
    """PyTorch's lazy zeros have none to multiply."""
    return gradient.clone() if gradient._is_zerotensor() else gradient


class _Plain(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        for_x, for_weight = context.needs_input_grad[:2]
        context.save_for_backward(x if for_weight else None, weight if for_x else None)
        context.by_rows = weight.stride(1) == 1
        return linear(x, weight, bias, None, residual)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        gradient = with_memory(gradient)
        return (
            None if weight is None else linear(gradient, weight.t()),
            None if x is None else _weight_gradient(_as_matrix(gradient), _as_matrix(x), context.by_rows),
            *(gradient if is_needed else None for is_needed in context.needs_input_grad[2:]),
        )


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, activation: str, count: int, *tensors: Any) -> Tensor:
        residual, b2, w2, x, *parameters = tensors
        weights, biases = parameters[:count], parameters[count:]
        if activation == "relu" and residual is None and count == 1:  # Its result has the signs that it needs.
            hidden = saved = linear(x, weights[0], biases[0] if biases else None, activation)
        else:
            keeping = run_linear_keeping if is_unobserved(*tensors) else LINEAR_KEEPING
            hidden, saved = keeping(x, weights, biases, activation, residual)
        context.activation, context.count = activation, count
        context.save_for_backward(saved, hidden if context.needs_input_grad[4] else None, w2, x, *parameters)
        return hidden if w2 is None else linear(hidden, w2, b2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, hidden, *inputs = context.saved_tensors
        for_residual, for_b2, *needs = context.needs_input_grad[2:]
        gradient = with_memory(gradient)
        if torch.is_grad_enabled():
            gradients = _Step._differentiable_gradients(context, gradient, inputs, needs)
        else:
            gradients = _Step._fused_gradients(context, _as_matrix(gradient), _as_matrix(saved), hidden, inputs, needs)
        return None, None, gradient if for_residual else None, gradient if for_b2 else None, *gradients

    @staticmethod
    def _fused_gradients(
        context: Any, gradient: Tensor, saved: Tensor, hidden: Any, inputs: list[Any], needs: list[bool]
    ) -> list[Tensor | None]:
        w2, x, *parameters = inputs
        weights, biases = parameters[: context.count], parameters[context.count :]
        needs_weights, needs_biases = any(needs[2 : 2 + len(weights)]), any(needs[2 + len(weights) :])
        for_w2 = _weight_gradient(gradient, _as_matrix(hidden), w2.stride(1) == 1) if needs[0] else None
        if not any(needs[1:]):
            return [for_w2, *(None for _ in inputs[1:])]
        if w2 is None:
            inner = _activation_gradient(gradient, saved, context.activation)
            sums = inner.sum(0) if needs_biases else inner
        else:
            inner, sums = _through(gradient, [w2], context.activation, saved, needs_biases)
        sizes = [weight.shape[0] for weight in weights]
        return [
            for_w2,
            _through(inner, weights)[0].view(x.shape) if needs[1] else None,
            *(
                _split(_weight_gradient(inner, _as_matrix(x), weights[0].stride(1) == 1), sizes)
                if needs_weights
                else [None] * len(weights)
            ),
            *(_split(sums, sizes) if needs_biases else [None] * len(biases)),
        ]

    @staticmethod
    def _differentiable_gradients(
        context: Any, gradient: Tensor, inputs: list[Any], needs: list[bool]
    ) -> list[Tensor | None]:
        """For gradients of gradients, the step is done again in parts that autograd can follow."""
        if not any(needs):
            return [None] * len(inputs)
        # Views end the search here, even where one input was made from another.
        w2, x, *parameters = views = [None if one is None else one.view_as(one) for one in inputs]
        result = linear_by_parts(x, parameters[: context.count], parameters[context.count :], context.activation)
        result = result if w2 is None else linear(result, w2)
        wanted = [view for view, is_needed in zip(views, needs, strict=True) if is_needed]
        found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=True))
        return [next(found) if is_needed else None for is_needed in needs]
