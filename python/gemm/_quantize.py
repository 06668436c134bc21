"""Making e4m3 values and their block scales."""

import math
from typing import Any, TypeVar

from gemm._extension import native
from gemm._frameworks import framework_of

Array = TypeVar("Array")


def quantize(x: Array, block: tuple[int, int] = (1, 128)) -> tuple[Array, Array]:
    """Returns e4m3 values of x's shape, and a float32 scale for each block of its last two dimensions, in one pass.

    x is float16, bfloat16 or float32, and `block` is (1, 128), (128, 1) or (128, 128). The last blocks may be partial.
    A scale is its block's largest magnitude over 448, and a value is x over its scale. Both go to `matmul` as they are,
    and neither has a gradient.
    """
    framework = framework_of(type(x))
    result: tuple[Array, Array]
    if framework.needs_operators(x):
        from gemm import torch as operators

        result = operators.quantize(x, block)
    else:
        result = quantize_now(x, *sides_of(block))
    return result


def sides_of(block: tuple[int, int]) -> tuple[bool, bool]:
    """Whether a block has 128 rows, and whether it has 128 columns."""
    if not isinstance(block, tuple | list) or tuple(block) not in ((1, 128), (128, 1), (128, 128)):
        raise ValueError(f"block is {block!r}: it must be (1, 128), (128, 1) or (128, 128)")
    return block[0] == 128, block[1] == 128


def quantize_now(x: Any, tall: bool, wide: bool) -> tuple[Any, Any]:
    values, scales, turned = native.quantize(framework_of(type(x)), x, tall, wide)
    if not (wide if turned else tall):
        scales = by_rows(scales, values.shape[:-1])
    return (values.swapaxes(-1, -2), scales.swapaxes(-1, -2)) if turned else (values, scales)


def by_rows(scales: Any, rows: tuple[int, ...]) -> Any:
    """The scales of one block of K stay neighbours in memory, which is how kernels read them fastest."""
    return scales[:, : math.prod(rows)].swapaxes(0, 1).reshape((*rows, scales.shape[0]))
