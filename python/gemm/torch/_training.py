"""Layers as steps of autograd: a plain one, or one with an activation and perhaps the layer after it.

The forward product keeps the values before the activation. With a second layer, the backward product multiplies by the
derivative there, and sums the bias's gradient, so no elementwise kernel runs between the products.

A `direct` step was asked for with only autograd observing, so its products skip the dispatcher. Only such a step takes
a weight that is `transposed`, which means K x N.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm.torch._gradients import Layer, activation_gradient, can_fuse_gradient, is_direct, with_memory
from gemm.torch._operators import LINEAR, LINEAR_KEEPING, WHOLE_TYPES, activate, run_linear, run_linear_keeping

_DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def can_record(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], residual: Tensor | None = None) -> bool:
    """Whether the steps below take a layer with these tensors."""
    for weight in weights:
        if type(weight) not in WHOLE_TYPES or weight.ndim != 2:
            return False
    for bias in biases:
        if type(bias) not in WHOLE_TYPES or bias.ndim != 1:
            return False
    is_whole = type(x) in WHOLE_TYPES and (residual is None or type(residual) in WHOLE_TYPES)
    return is_whole and x.dtype in _DTYPES and x.ndim > 0


def _linear(
    x: Tensor, weight: Tensor, bias: Any, activation: str | None, residual: Any, transposed: bool, direct: bool
) -> Tensor:
    if direct:
        return run_linear(x, weight, bias, activation, residual, transposed)
    return LINEAR(x, weight, bias, activation, residual)


class _Plain(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Any, residual: Any, transposed: bool, direct: bool
    ) -> Tensor:
        for_x, for_weight, for_bias = context.needs_input_grad[:3]
        context.save_for_backward(x if for_weight else None, weight if for_x else None)
        context.layer = Layer(transposed, weight.stride()[1] == 1, bias.dtype if for_bias else None)
        return _linear(x, weight, bias, None, residual, transposed, direct)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), layer = context.saved_tensors, context.layer
        gradient = with_memory(gradient)
        direct = is_direct(gradient, x, weight)
        return (
            None if weight is None else layer.input_gradient(gradient, (weight,), direct),
            None if x is None else layer.weight_gradient(gradient, x, direct),
            None if layer.bias_dtype is None else layer.bias_gradient(gradient, direct),
            gradient if context.needs_input_grad[3] else None,
            None,
            None,
        )


class Form(NamedTuple):
    """What an activated step is, beside its tensors."""

    activation: str
    parts: int  # of the first layer, whose weights are stacked
    direct: bool = False
    transposed: bool = False
    then_transposed: bool = False


class _Activated(torch.autograd.Function):
    """The saved values are a second result, so that the gradient of a gradient can flow back through them."""

    @staticmethod
    def forward(context: Any, form: Form, residual: Any, w2: Any, b2: Any, x: Tensor, *parameters: Tensor) -> Any:
        activation, count, direct, transposed, then_transposed = form
        weights, biases = parameters[:count], parameters[count:]
        if activation == "relu" and residual is None and count == 1:  # Its result has the signs that it needs.
            hidden = saved = _linear(x, weights[0], biases[0] if biases else None, "relu", None, transposed, direct)
        elif direct:
            hidden, saved = run_linear_keeping(x, weights, biases, activation, residual, transposed)
        else:
            hidden, saved = LINEAR_KEEPING(x, weights, biases, activation, residual)
        result = hidden if w2 is None else _linear(hidden, w2, b2, None, None, then_transposed, direct)

        for_w2, for_b2, for_x, *for_parameters = context.needs_input_grad[2:]
        context.set_materialize_grads(False)
        context.save_for_backward(
            saved, w2, hidden if for_w2 else None, x if any(for_parameters[:count]) else None, *weights[: count * for_x]
        )
        context.activation = activation
        context.sizes = [weight.shape[0] for weight in weights] if count > 1 else None
        context.first = Layer(
            transposed, weights[0].stride()[1] == 1, biases[0].dtype if any(for_parameters[count:]) else None
        )
        context.second = (
            None if w2 is None else Layer(then_transposed, w2.stride()[1] == 1, b2.dtype if for_b2 else None)
        )
        return result, None if saved is result else saved

    @staticmethod
    def backward(context: Any, gradient: Tensor | None, of_saved: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, w2, hidden, x, *weights = context.saved_tensors
        inner = for_w2 = for_b2 = sums = None
        if gradient is not None:
            gradient = with_memory(gradient)
            direct = is_direct(gradient, saved, w2, hidden)
            inner, sums = _inner_gradient(context, gradient, saved, w2, direct)
            for_w2, for_b2 = _second_gradients(context, gradient, saved, hidden, direct)
        if of_saved is not None:
            inner, sums = with_memory(of_saved) if inner is None else inner + of_saved, None
        if inner is None:
            return (None,) * len(context.needs_input_grad)
        for_residual = gradient if context.needs_input_grad[1] else None
        gradients = None, for_residual, for_w2, for_b2, *_first_gradients(context, inner, x, weights, sums)
        return gradients[: len(context.needs_input_grad)]  # There may be no biases.


def _inner_gradient(
    context: Any, gradient: Tensor, saved: Tensor, w2: Any, direct: bool
) -> tuple[Tensor, Tensor | None]:
    """The gradient of the saved values, and the sums of its columns if the same product gave them."""
    if w2 is not None:
        if can_fuse_gradient(gradient):
            sums = context.first.bias_dtype
            fused: tuple[Tensor, Tensor] = context.second.gradient_before(
                context.activation, saved, gradient, w2, sums, direct
            )
            return fused
        gradient = context.second.input_gradient(gradient, (w2,), direct)
    return activation_gradient(gradient, saved, context.activation), None


def _second_gradients(
    context: Any, gradient: Tensor, saved: Tensor, hidden: Any, direct: bool
) -> tuple[Tensor | None, Tensor | None]:
    layer = context.second
    if hidden is not None and torch.is_grad_enabled():  # Autograd did not see how the kept one was made.
        hidden = activate(saved, context.activation)
    return (
        None if hidden is None else layer.weight_gradient(gradient, hidden, direct),
        None if layer is None or layer.bias_dtype is None else layer.bias_gradient(gradient, direct),
    )


def _first_gradients(
    context: Any, inner: Tensor, x: Any, weights: Sequence[Tensor], sums: Tensor | None
) -> list[Tensor | None]:
    """Those of x, of each weight and of each bias."""
    layer, sizes, direct = context.first, context.sizes, is_direct(inner, x, *weights)
    if layer.bias_dtype is None:
        sums = None
    elif sums is None:
        sums = layer.bias_gradient(inner, direct)
    gradients = [layer.input_gradient(inner, weights, direct) if weights else None]
    for whole in (None if x is None else layer.weight_gradient(inner, x, direct), sums):
        gradients += (
            [whole] if sizes is None else [None] * len(sizes) if whole is None else whole.split_with_sizes(sizes)
        )
    return gradients


# Function.apply itself only prepares for torch.func, which never comes here.
_apply_activated = super(torch.autograd.Function, _Activated).apply
# (x, weight, bias, residual, transposed, direct): a layer with no activation.
record_plain = super(torch.autograd.Function, _Plain).apply


def record(
    form: Form,
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    residual: Tensor | None = None,
    then: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """stacked_linear(), plus a residual or followed by the layer whose weight and bias are `then`."""
    return _apply_activated(form, residual, *then, x, *weights, *biases)[0]


def record_linear(
    x: Tensor, weight: Tensor, bias: Any, activation: str | None, residual: Any, direct: bool
) -> Tensor | None:
    """linear(), if it can be one of these steps."""
    biases = () if bias is None else (bias,)
    if not can_record(x, (weight,), biases, residual):
        return None
    if activation is None:
        return record_plain(x, weight, bias, residual, False, direct)
    return record(Form(activation, 1, direct), x, (weight,), biases, residual)
