"""The gradients of a grouped product. Each is a grouped product too, so all have the same bits on every run."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gemm._call import Call
from gemm._groups import Groups
from gemm.torch._autograd import (
    keeps_scales,
    record_call,
    refuse_gradients_of_blocks,
    refuse_transforms,
    unrecorded_product,
)
from gemm.torch._gradients import in_layout, with_memory
from gemm.torch._operators import GROUPED_MATMUL, in_groups, library, needs_gradient


class _SumByIndex(torch.autograd.Function):
    """Row i of the result is the sum of the rows whose index is i. Unlike index_add, it sums in a fixed order."""

    @staticmethod
    def forward(context: Any, rows: Tensor, indices: Tensor, count: int) -> Tensor:
        context.save_for_backward(indices)
        ordered, order = indices.sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(count, dtype=indices.dtype, device=indices.device))
        return F.embedding_bag(order, rows.detach(), starts, mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return F.embedding(*context.saved_tensors, gradient), None, None


def _is_column(term: Tensor) -> bool:
    """Whether a bias or a scale differs from row to row of the result."""
    return bool(term.ndim > 1 and term.shape[-2] != 1)


def _in_each_group(column: Tensor, ends: Tensor) -> Tensor:
    """G x M x 1, with zeros in the rows that are not the group's own. An end that falls leaves its group empty."""
    rows, groups = (torch.arange(count, device=ends.device) for count in (column.shape[-2], ends.shape[0]))
    group_of_row = (rows >= ends.cummax(0).values[:, None]).sum(0)
    return column.where((group_of_row == groups[:, None])[..., None], 0)


class _Grouped(torch.autograd.Function):
    """alpha * (a @ b) + beta * c + bias + residual, in groups."""

    @staticmethod
    def forward(context: Any, ends: Tensor, gather: Tensor | None, *arguments: Any) -> Tensor:
        call = Call(*arguments)
        for_a, for_b = context.needs_input_grad[2:4]
        context.save_for_backward(ends, gather, call.a if for_b else None, call.b if for_a else None)
        context.dtype, context.rows = call.a.dtype, call.a.shape[0]
        context.by_rows = call.b.stride(-2) != 1
        context.bias_dtype = None if call.bias is None else call.bias.dtype
        context.bias_is_column = call.bias is not None and _is_column(call.bias)
        context.alpha, context.beta, context.max_sms = call.alpha, call.beta, call.max_sms
        return unrecorded_product(call, Groups(ends, gather))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ends, gather, a, b = context.saved_tensors
        needs = Call(*context.needs_input_grad[2:])
        gradient = with_memory(gradient)
        if gradient.ndim == 2:  # As the forward product read them. One along K would take an end that falls as it is.
            ends = ends.cummax(0).values
        g = gradient.to(context.dtype) if needs.a or needs.b else gradient
        multiply = functools.partial(GROUPED_MATMUL, ends=ends, alpha=context.alpha, max_sms=context.max_sms)
        gradients = {"bias": gradient, "residual": gradient, "c": gradient * context.beta if needs.c else None}
        if g.ndim == 3:  # The groups divide K.
            gradients["a"] = multiply(b, g.mT).mT if needs.a else None
            gradients["b"] = multiply(a.mT, g) if needs.b else None
            return _in_order(gradients, needs)

        if gather is not None:  # One more row, of zeros, stands for every index that is out of range.
            gather = gather.where((gather >= 0) & (gather < context.rows), context.rows)
        if needs.a:
            gradients["a"] = multiply(g, b.mT)
            if gather is not None:
                gradients["a"] = _SumByIndex.apply(gradients["a"], gather, context.rows + 1)[:-1]
        if needs.b:
            a = a if gather is None else F.embedding(gather, F.pad(a, (0, 0, 0, 1)))
            gradients["b"] = in_layout(multiply, a, g, context.by_rows)
        if needs.bias and context.bias_is_column:
            sums = gradient.sum(1, keepdim=True, dtype=torch.promote_types(gradient.dtype, context.bias_dtype))
            gradients["bias"] = _in_each_group(sums, ends)
        elif needs.bias:
            wide = torch.float32 if context.bias_dtype == torch.float32 and gradient.itemsize == 2 else None
            gradients["bias"] = GROUPED_MATMUL(gradient.new_ones(1, g.shape[0]), gradient, ends, out_dtype=wide)
        return _in_order(gradients, needs)


def _in_order(gradients: dict[str, Tensor | None], needs: Call) -> tuple[Tensor | None, ...]:
    return None, None, *(gradients[field] if need else None for field, need in zip(Call._fields, needs, strict=True))


def _by_rows(term: Tensor | None, rows: int, ends: Tensor) -> Tensor | None:
    """Gives each row of the result its own group's part of a term."""
    if term is None or term.ndim < 3:
        return term
    if _is_column(term):
        return _in_each_group(term, ends).sum(0)
    return GROUPED_MATMUL(term.new_ones(rows, 1), term.expand(ends.shape[0], -1, -1), ends)


def _grouped_matmul(a: Tensor, b: Tensor, ends: Tensor, gather: Tensor | None = None, *options: Any) -> Tensor:
    call = Call(a, b, *options)
    refuse_transforms()
    if not needs_gradient(*call.arrays()):
        return unrecorded_product(call, Groups(ends, gather))
    refuse_gradients_of_blocks(call, gather)
    affine = functools.partial(_Grouped.apply, ends, gather)
    scaled = call.a_scale is not None or call.b_scale is not None
    if b.ndim == 2 or not (scaled or call.c is not None or call.residual is not None):
        return record_call(call, affine)  # Every activation keeps the zeros past the last group.
    if scaled:
        rows = (a if gather is None else gather).shape[0]
        b_scale = call.b_scale if keeps_scales(call) else _by_rows(call.b_scale, rows, ends)
        call = call._replace(bias=_by_rows(call.bias, rows, ends), b_scale=b_scale)
    return in_groups(record_call(call, affine), ends)


library.impl(GROUPED_MATMUL, _grouped_matmul, "Autograd")
