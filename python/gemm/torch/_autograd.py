"""The operators' gradients.

Layers are recorded by `_training`. Otherwise the product takes only the linear terms while autograd
records, and PyTorch's own operators apply the scales and the activation.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gemm._call import GATED, Call
from gemm._groups import Groups
from gemm.torch._fake import result_dtype
from gemm.torch._gradients import in_layout, with_memory
from gemm.torch._operators import (
    AUTOGRAD,
    LINEAR,
    MATMUL,
    MLP,
    NOBODY,
    STACKED_LINEAR,
    activate,
    dispatch_product,
    is_transformed,
    is_unobserved,
    library,
    linear_by_parts,
    needs_gradient,
    observer,
    run_linear,
    run_product,
    run_stacked_linear,
)
from gemm.torch._training import Form, can_record, record, record_linear


def below_autograd(operator: Any, *arguments: Any) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def unrecorded_product(call: Call, groups: Groups | None = None) -> Tensor:
    if is_unobserved(*groups or (), *call.arrays()):
        return run_product(call, groups)
    return below_autograd(dispatch_product, call, groups)


def _conjugate(number: complex) -> complex:
    return number.conjugate() if isinstance(number, complex) else number


class _Affine(torch.autograd.Function):
    """alpha * (a @ b) + beta * c + bias + residual. Autograd itself sums each gradient over what was broadcast."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        call = Call(*arguments)
        for_a, for_b = context.needs_input_grad[:2]
        context.save_for_backward(call.a if for_b else None, call.b if for_a else None)
        context.dtype = call.a.dtype
        context.vectors = call.a.ndim == 1, call.b.ndim == 1
        context.b_is_matrix = call.b.ndim <= 2
        context.by_rows = call.b.ndim == 1 or call.b.stride(-2) != 1
        context.beta = call.beta
        context.options = {"alpha": _conjugate(call.alpha), "precision": call.precision, "max_sms": call.max_sms}
        return unrecorded_product(call)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        a, b = context.saved_tensors
        needs = Call(*context.needs_input_grad)
        a_is_vector, b_is_vector = context.vectors
        g = with_memory(gradient).to(context.dtype)
        g = g.unsqueeze(-1) if b_is_vector else g
        g = g.unsqueeze(-2) if a_is_vector else g

        def multiply(left: Tensor, right: Tensor) -> Tensor:
            return MATMUL(*Call(left, right, **context.options))

        for_a = for_b = None
        if needs.a:
            for_a = multiply(g, (b.unsqueeze(-1) if b_is_vector else b).mH)
        if needs.b:
            a = (a.unsqueeze(0) if a_is_vector else a).conj()
            if context.b_is_matrix:  # All batches share B, so one deep product sums over them.
                a, g = a.flatten(0, -2), g.flatten(0, -2)
            for_b = in_layout(multiply, a, g, context.by_rows)
            for_b = for_b.squeeze(-1) if b_is_vector else for_b
        gradients = {
            "a": for_a,
            "b": for_b,
            "bias": gradient if needs.bias else None,
            "residual": gradient if needs.residual else None,
            "c": gradient * _conjugate(context.beta) if needs.c else None,
        }
        return tuple(gradients.get(field) for field in Call._fields)


def keeps_scales(call: Call) -> bool:
    """Whether the product applies the scales itself while autograd records, as it must those in blocks."""
    return bool(call.a.element_size() == 1) and not needs_gradient(call.a_scale, call.b_scale)


def refuse_gradients_of_blocks(call: Call, gather: Tensor | None = None) -> None:
    if needs_gradient(call.a_scale, call.b_scale) and call.has_block_scales(gather):
        raise TypeError("gemm has no gradient for scales in blocks")


def record_call(call: Call, affine: Callable[..., Tensor] = _Affine.apply) -> Tensor:
    """`affine` takes the fields of a call with no activation, and no scales that any gradient depends on."""
    if call.a.element_size() == 1 and needs_gradient(call.a, call.b):
        raise TypeError(f"gemm has no gradient for {call.a.dtype} operands")
    scaled = call.a_scale is not None or call.b_scale is not None
    if not scaled and call.activation is None:
        return affine(*call)
    gated = call.activation in GATED
    inner = call._replace(activation=None, residual=None, interleaved_gates=False)
    if gated or scaled:
        inner = inner._replace(c=None, beta=0)
    if scaled:
        inner = inner._replace(bias=None, out_dtype=torch.float32)
        if keeps_scales(call):
            values = affine(*inner)
        else:
            values = _scale(affine(*inner._replace(a_scale=None, b_scale=None)), call)
        values = values if call.bias is None else values + call.bias
        values = values if gated else _add_c(values, call)
    else:
        values = affine(*inner)
    values = activate(values, call.activation, call.interleaved_gates)
    values = _add_c(values, call) if gated else values
    return (values if call.residual is None else values + call.residual).to(result_dtype(call))


def _scale(values: Tensor, call: Call) -> Tensor:
    # The scales line up with a matrix, even where a 1-D operand leaves the result without one of its dimensions.
    values = values.unsqueeze(-1) if call.b.ndim == 1 else values
    values = values.unsqueeze(-2) if call.a.ndim == 1 else values
    if call.a_scale is not None:
        values = values * (call.a_scale.unsqueeze(-1) if call.a_scale.ndim == 1 else call.a_scale)
    if call.b_scale is not None:
        values = values * call.b_scale
    values = values.squeeze(-2) if call.a.ndim == 1 else values
    return values.squeeze(-1) if call.b.ndim == 1 else values


def _add_c(values: Tensor, call: Call) -> Tensor:
    if call.beta == 0:
        return values
    if call.c is None:
        raise ValueError("beta is not 0, but there is no C")
    return values + call.beta * call.c


def refuse_transforms() -> None:
    if is_transformed():
        raise RuntimeError("gemm's operators have no rules for torch.func or for forward-mode differentiation")


# A compiled graph calls the operators with plain tensors. Serving those here saves a second trip from C++ to Python.


def _matmul(*arguments: Any) -> Tensor:
    call = Call(*arguments)
    refuse_transforms()
    refuse_gradients_of_blocks(call)
    return record_call(call) if needs_gradient(*call.arrays()) else unrecorded_product(call)


def _linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None, residual: Tensor | None = None
) -> Tensor:
    seen_by = observer(x, weight, bias, residual)
    if seen_by == NOBODY:
        return run_linear(x, weight, bias, activation, residual)
    refuse_transforms()
    if needs_gradient(x, weight, bias, residual):
        result = record_linear(x, weight, bias, activation, residual, seen_by == AUTOGRAD)
        return record_call(Call(x, weight.t(), bias, activation, residual)) if result is None else result
    return below_autograd(LINEAR, x, weight, bias, activation, residual)


def _stacked_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str | None = None
) -> Tensor:
    if is_unobserved(x, *weights, *biases):
        return run_stacked_linear(x, weights, biases, activation)
    if is_transformed() or needs_gradient(x, *weights, *biases):
        if activation is not None and not is_transformed() and can_record(x, weights, biases):
            return record(Form(activation, len(weights)), x, weights, biases)
        return linear_by_parts(x, weights, biases, activation)
    return below_autograd(STACKED_LINEAR, x, weights, biases, activation)


def _mlp(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str,
    w2: Tensor,
    b2: Tensor | None = None,
) -> Tensor:
    refuse_transforms()
    is_plain = can_record(x, weights, biases) and can_record(x, [w2], [] if b2 is None else [b2])
    if is_plain and needs_gradient(x, *weights, *biases):
        form = Form(activation, len(weights), observer(x, *weights, *biases, w2, b2) == AUTOGRAD)
        return record(form, x, weights, biases, then=(w2, b2))
    if len(weights) == 1:
        return LINEAR(LINEAR(x, weights[0], biases[0] if biases else None, activation), w2, b2)
    return LINEAR(STACKED_LINEAR(x, weights, biases, activation), w2, b2)


library.impl(MLP, _mlp, "Autograd")
library.impl(MATMUL, _matmul, "Autograd")
library.impl(LINEAR, _linear, "Autograd")
library.impl(STACKED_LINEAR, _stacked_linear, "Autograd")
