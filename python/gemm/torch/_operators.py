"""The operators' definitions, and the kernels that hand real tensors to the extension."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from gemm._call import GATE_FUNCTIONS, GATED, Call, Training
from gemm._extension import native
from gemm._frameworks import framework_of
from gemm._groups import Groups

# Library costs a fraction of what torch.library.custom_op does for each call.
library = torch.library.Library("gemm", "DEF")
OPTIONS = (  # Inductor fails on the name "kernel".
    "Tensor? bias=None, str? activation=None, Tensor? residual=None, Tensor? c=None,"
    " Tensor? a_scale=None, Tensor? b_scale=None, Scalar alpha=1, Scalar beta=0, ScalarType? out_dtype=None,"
    " str? precision=None, int split_k=0, str? reduction=None, bool batch_invariant=False, int max_sms=0,"
    " bool fast_accumulation=False, str? kernel_name=None, bool interleaved_gates=False"
)
for schema in (
    f"matmul(Tensor a, Tensor b, {OPTIONS}) -> Tensor",
    # The groups divide M if b has three dimensions, and otherwise K. The bias and the scales broadcast as for matmul().
    f"grouped_matmul(Tensor a, Tensor b, Tensor ends, Tensor? gather=None, {OPTIONS}) -> Tensor",
    "linear(Tensor x, Tensor weight, Tensor? bias=None, str? activation=None, Tensor? residual=None) -> Tensor",
    # linear() with the concatenation of the weights, and of the biases if there are any.
    "stacked_linear(Tensor x, Tensor[] weights, Tensor[] biases, str? activation=None) -> Tensor",
    # stacked_linear() and then linear(), which autograd records as one step.
    "mlp(Tensor x, Tensor[] weights, Tensor[] biases, str activation, Tensor w2, Tensor? b2=None) -> Tensor",
    # The two halves of that step. The first also returns the values before the activation.
    "linear_keeping(Tensor x, Tensor[] weights, Tensor[] biases, str activation, Tensor? residual) -> (Tensor, Tensor)",
    # gradient @ weights, times the activation's derivative at `saved`; and its columns' sums, if they have a type.
    "linear_backward(Tensor gradient, Tensor[] weights, str? activation, Tensor? saved, ScalarType? sums)"
    " -> (Tensor, Tensor)",
):
    library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))

MATMUL = torch.ops.gemm.matmul.default
GROUPED_MATMUL = torch.ops.gemm.grouped_matmul.default
LINEAR = torch.ops.gemm.linear.default
STACKED_LINEAR = torch.ops.gemm.stacked_linear.default
MLP = torch.ops.gemm.mlp.default
LINEAR_KEEPING = torch.ops.gemm.linear_keeping.default
LINEAR_BACKWARD = torch.ops.gemm.linear_backward.default

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# The tensor types that hold one whole matrix, or stand for one while a model is traced.
WHOLE_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
NOBODY, AUTOGRAD, DISPATCHER = range(3)
_FRAMEWORK = framework_of(Tensor)
_FUNCTIONS = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work. The operators have rules for neither."""
    return bool(_are_functorch_transforms_active() or forward_ad._current_level >= 0)


def observer(*tensors: Any) -> int:
    """Who needs to see a call on these tensors. For NOBODY, and for AUTOGRAD alone, it can skip the dispatcher."""
    if (
        is_dynamo_compiling()
        or _is_any_autocast_enabled()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _is_tracing()
        or is_transformed()
    ):
        return DISPATCHER
    found, records = NOBODY, torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None:
            if type(tensor) not in PLAIN_TYPES or tensor.is_meta:
                return DISPATCHER
            if records and tensor.requires_grad:
                found = AUTOGRAD
    return found


def is_unobserved(*tensors: Tensor | None) -> bool:
    return observer(*tensors) == NOBODY


def needs_gradient(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def check_activation(activation: str | None) -> None:
    if activation is not None and activation not in _FUNCTIONS and activation not in GATED:
        raise ValueError(f"activation is {activation!r}: it must be one of {[None, *_FUNCTIONS, *GATED]}")


def activate(values: Tensor, activation: str | None, interleaved_gates: bool = False) -> Tensor:
    """The activation as PyTorch's own operators."""
    check_activation(activation)
    if activation not in GATED:
        if interleaved_gates:
            raise ValueError("interleaved_gates needs a gated activation")
        return values if activation is None else _FUNCTIONS[activation](values)
    gate, up = gate_and_up(values, interleaved_gates)
    if activation in GATE_FUNCTIONS:
        return activate(gate, GATE_FUNCTIONS[activation]) * up
    gate = gate.clamp(max=7)
    return (up.clamp(-7, 7) + 1) * (gate * (1.702 * gate).sigmoid())


def gate_and_up(values: Tensor, interleaved: bool = False) -> tuple[Tensor, Tensor]:
    half = values.shape[-1] // 2
    torch._check_value(values.shape[-1] == 2 * half, lambda: "a gated activation needs two equal halves of N")
    gate, up = values.unflatten(-1, (half, 2) if interleaved else (2, half)).unbind(-1 if interleaved else -2)
    return gate, up


def in_groups(values: Tensor, ends: Tensor, otherwise: Tensor | int = 0) -> Tensor:
    """The rows of `values` up to the end of the last group, and then those of `otherwise`."""
    return values.where(torch.arange(values.shape[0], device=values.device).unsqueeze(1) < ends.max(), otherwise)


def _precision(operand: Tensor) -> str | None:
    """Follows torch.set_float32_matmul_precision, as PyTorch's own products do."""
    allowed = operand.dtype is torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return "tf32" if allowed and operand.is_cuda and torch.cuda.get_device_capability(operand.device)[0] >= 8 else None


def run_product(call: Call, groups: Groups | None = None, out: Tensor | None = None) -> Tensor:
    """Groups have no tf32 kernels, so they do not follow PyTorch's setting."""
    if groups is None and call.precision is None and (precision := _precision(call.a)):
        call = call._replace(precision=precision)
    if out is not None:
        _FRAMEWORK.before_writing(out)
    return native.matmul(_FRAMEWORK, out, None, None, groups, None, *call)


def dispatch_product(call: Call, groups: Groups | None = None) -> Tensor:
    return MATMUL(*call) if groups is None else GROUPED_MATMUL(call.a, call.b, *groups, *call[2:])


def _matmul(*arguments: Any) -> Tensor:
    return run_product(Call(*arguments))


def _grouped_matmul(a: Tensor, b: Tensor, ends: Tensor, gather: Tensor | None = None, *options: Any) -> Tensor:
    return run_product(Call(a, b, *options), Groups(ends, gather))


def run_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    residual: Tensor | None = None,
    transposed: bool = False,
) -> Tensor:
    """A transposed weight is K x N."""
    return native.linear(_FRAMEWORK, x, weight, bias, activation, residual, _precision(x), None, transposed)


def run_outer_products(left: Tensor, right: Tensor) -> Tensor | None:
    return native.outer_products(_FRAMEWORK, left, right, _precision(left))


def run_if_stacked(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str | None
) -> Tensor | None:
    """One product, if the weights follow one another in memory, and the biases too."""
    return native.linear(
        _FRAMEWORK, x, tuple(weights), tuple(biases) or None, activation, None, _precision(x), None, False
    )


def linear_by_parts(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str | None = None
) -> Tensor:
    parts = [LINEAR(x, weight, bias) for weight, bias in zip(weights, biases or [None] * len(weights), strict=True)]
    return activate(torch.cat(parts, -1), activation)


def run_stacked_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str | None = None
) -> Tensor:
    result = run_if_stacked(x, weights, biases, activation)
    return linear_by_parts(x, weights, biases, activation) if result is None else result


def run_mlp(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str,
    w2: Tensor,
    b2: Tensor | None = None,
) -> Tensor:
    return run_linear(run_stacked_linear(x, weights, biases, activation), w2, b2)


def _run_for_training(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str | None,
    residual: Tensor | None,
    training: Training,
    transposed: bool,
) -> Tensor:
    """One product, with copies of the weights and biases unless they already follow one another in memory."""
    rest = activation, residual, _precision(x), training, transposed
    if len(weights) == 1:
        return native.linear(_FRAMEWORK, x, weights[0], biases[0] if biases else None, *rest)
    result = native.linear(_FRAMEWORK, x, tuple(weights), tuple(biases) or None, *rest)
    if result is None:
        return native.linear(
            _FRAMEWORK, x, torch.cat(list(weights)), torch.cat(list(biases)) if biases else None, *rest
        )
    return result


def run_linear_keeping(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str,
    residual: Tensor | None,
    transposed: bool = False,
) -> tuple[Tensor, Tensor]:
    columns = sum([weight.shape[transposed] for weight in weights])
    kept = _FRAMEWORK.empty(x, (*x.shape[:-1], columns), None)
    return _run_for_training(x, weights, biases, activation, residual, Training(kept), transposed), kept


def run_linear_backward(
    gradient: Tensor,
    weights: Sequence[Tensor],
    activation: str | None,
    saved: Tensor | None,
    sums: torch.dtype | None,
    transposed: bool = False,
) -> tuple[Tensor, Tensor]:
    totals = gradient.new_empty((weights[0] if saved is None else saved).shape[-1] if sums else 0, dtype=sums)
    training = Training(gradient_at=saved, sums=totals if sums else None)
    return _run_for_training(gradient, weights, (), activation, None, training, not transposed), totals


library.impl(MLP, run_mlp, "CompositeExplicitAutograd")
library.impl(LINEAR_KEEPING, run_linear_keeping, "CompositeExplicitAutograd")
library.impl(LINEAR_BACKWARD, run_linear_backward, "CompositeExplicitAutograd")
library.impl(MATMUL, _matmul, "CompositeExplicitAutograd")
library.impl(GROUPED_MATMUL, _grouped_matmul, "CompositeExplicitAutograd")
library.impl(LINEAR, run_linear, "CompositeExplicitAutograd")
library.impl(STACKED_LINEAR, run_stacked_linear, "CompositeExplicitAutograd")
