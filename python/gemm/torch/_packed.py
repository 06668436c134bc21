"""Products with packed weights as an operator, so that torch.compile can trace them."""

from typing import Any

import torch
from torch import Tensor

from gemm._call import Call
from gemm._extension import native
from gemm._frameworks import framework_of
from gemm._groups import Groups
from gemm._weights import Operand
from gemm.torch._operators import GROUPED_MATMUL, MATMUL, OPTIONS, is_unobserved, library, needs_gradient

# `numbers` are an Operand's batch stride, packing and shape.
library.define(
    f"packed_matmul(Tensor a, Tensor memory, int[] numbers, Tensor? ends, Tensor? gather, {OPTIONS}) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)
PACKED_MATMUL = torch.ops.gemm.packed_matmul.default


def packed_matmul(call: Call, groups: Groups | None = None) -> Tensor:
    """For a call whose b is an Operand, and whose groups have been arranged."""
    tensors = call.a, *call.arrays()[2:]
    if needs_gradient(*tensors):
        raise TypeError("a product with packed weights has no gradients: call it under torch.no_grad()")
    ends, gather = (None, None) if groups is None else groups
    run = _run if is_unobserved(ends, gather, *tensors) else PACKED_MATMUL
    return run(call.a, call.b.memory, [call.b.batch_stride, call.b.packing, *call.b.shape], ends, gather, *call[2:])


def _run(a: Tensor, memory: Tensor, numbers: list[int], ends: Tensor | None, gather: Tensor | None, *rest: Any) -> Any:
    groups = None if ends is None else Groups(ends, gather)
    batch_stride, packing, *shape = numbers
    b = Operand(memory, tuple(shape), batch_stride, packing, len(shape))
    return native.matmul(framework_of(Tensor), None, None, None, groups, None, *Call(a, b, *rest))


def _fake(a: Tensor, memory: Tensor, numbers: list[int], ends: Tensor | None, gather: Tensor | None, *rest: Any) -> Any:
    b = a.new_empty(numbers[2:])
    return MATMUL(a, b, *rest) if ends is None else GROUPED_MATMUL(a, b, ends, gather, *rest)


library.impl(PACKED_MATMUL, _run, "CompositeExplicitAutograd")
torch.library.register_fake(PACKED_MATMUL, _fake, lib=library)
