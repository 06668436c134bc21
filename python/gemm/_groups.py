"""The forms of a grouped product, and how each becomes one that the library has."""

from typing import Any, NamedTuple

from gemm._call import GATED, Call


class Groups(NamedTuple):
    """In the order that the extension takes them."""

    ends: Any
    gather: Any


def transposed(array: Any) -> Any:
    return array.swapaxes(-1, -2) if _dimensions("an option", array) > 1 else array


def arrange(call: Call, groups: Groups) -> tuple[Call, Groups | None, bool]:
    """Checks the form, and returns a call whose terms broadcast as for `matmul`.

    The groups are None for plain batches. The flag says that the call is of the result's transpose.
    """
    dimensions = _dimensions("a", call.a), _dimensions("b", call.b)
    if dimensions not in ((2, 3), (2, 2), (3, 2), (3, 3)):
        raise ValueError(
            f"a and b have shapes {tuple(call.a.shape)} and {tuple(call.b.shape)}: each must be 2-D or 3-D"
        )
    if groups.gather is not None and dimensions[0] == dimensions[1]:
        raise ValueError("gather needs one 2-D operand to gather from, and one 3-D operand")
    if dimensions == (3, 3):
        if groups.ends is not None:
            raise ValueError("two 3-D operands are batches of equal size, and take no ends")
        return _with_batches(call, call.a.shape[0]), None, False
    if groups.ends is None:
        raise ValueError("a 2-D operand needs ends to divide it")
    for name, indices in zip(Groups._fields, groups, strict=True):
        if indices is not None:
            _check_indices(name, indices)
    count = groups.ends.shape[0]
    if count == 0:
        raise ValueError("ends is empty: there must be at least one group")
    for name, operand in (("a", call.a), ("b", call.b)):
        if operand.ndim == 3 and operand.shape[0] != count:
            raise ValueError(f"{name} has {operand.shape[0]} matrices, but there are {count} ends")
    if call.activation in GATED and dimensions != (2, 3):
        raise TypeError(f"with ends, the gated activation {call.activation} needs a 2-D a and a 3-D b")
    if dimensions[1] == 2 and isinstance(call.b, tuple):
        raise TypeError("with ends, packed weights need a matrix for each group")
    if dimensions == (3, 2):
        return _transposed_call(call), groups, True
    return _with_batches(call, count), groups, False


def _dimensions(name: str, array: Any) -> int:
    if array is not None and not hasattr(array, "ndim"):
        raise TypeError(f"{name} is a {type(array).__name__}, not an array")
    return 0 if array is None else array.ndim


def _check_indices(name: str, indices: Any) -> None:
    if _dimensions(name, indices) != 1:
        raise ValueError(f"{name} has shape {tuple(indices.shape)}: it must be 1-D")
    if str(indices.dtype) not in ("int32", "torch.int32"):
        raise TypeError(f"{name}'s dtype is {indices.dtype}: it must be int32")


def _rows(name: str, array: Any) -> Any:
    """G x N stands for G x 1 x N."""
    return array[:, None] if _dimensions(name, array) == 2 else array


def _columns(name: str, array: Any, rows: int, count: int) -> Any:
    """M stands for M x 1, G x M for G x M x 1, and G x 1 for G x 1 x 1."""
    dimensions = _dimensions(name, array)
    if dimensions == 2 and array.shape[1] == 1:
        if array.shape[0] == rows == count > 1:
            raise ValueError(
                f"{name} has shape ({rows}, 1), which fits both the rows and the groups: give it the shape "
                f"(1, {rows}, 1) for each row, or ({rows}, 1, 1) for each group"
            )
        return array if array.shape[0] == rows else array[..., None]
    return array[..., None] if dimensions in (1, 2) else array


def _in_blocks(call: Call) -> bool:
    """Whether a scale's shape fits only blocks. A 2-D scale then serves all groups, and is no vector for each."""

    def unless_vectors(name: str, scale: Any, operand: Any, other: Any, k_axis: int) -> Any:
        if _dimensions(name, scale) != 2:
            return scale
        if operand.ndim < other.ndim:  # The groups divide the operand, so its scale is one vector for all of them.
            return None if scale.shape[k_axis] == 1 else scale
        return None if operand.shape[-1] <= 128 or scale.shape[1] in (1, operand.shape[-3 - k_axis]) else scale

    a_scale = unless_vectors("a_scale", call.a_scale, call.a, call.b, -1)
    b_scale = unless_vectors("b_scale", call.b_scale, call.b, call.a, -2)
    return Call(call.a, call.b, a_scale=a_scale, b_scale=b_scale).has_block_scales()


def _with_batches(call: Call, count: int) -> Call:
    if call.bias is None and call.a_scale is None and call.b_scale is None:
        return call
    bias, a_scale, b_scale = call.bias, call.a_scale, call.b_scale
    if _dimensions("bias", bias) != 2 or bias.shape[1] == call.b.shape[-1]:  # Otherwise it is a column, as in matmul.
        bias = _rows("bias", bias)
    if not _in_blocks(call):
        b_scale = _rows("b_scale", b_scale)
        if call.a.ndim == 3 or call.b.ndim == 2:  # Otherwise it cannot differ by group.
            a_scale = _columns("a_scale", a_scale, call.a.shape[-2], count)
    return call._replace(bias=bias, a_scale=a_scale, b_scale=b_scale)


def _transposed_call(call: Call) -> Call:
    if _dimensions("bias", call.bias) == 1:
        raise ValueError("with a 3-D a and a 2-D b, bias is a column of M x 1, or has the shape G x M")

    def matrix(name: str, array: Any) -> Any:
        return array[:, None] if _dimensions(name, array) == 1 else transposed(array)

    count, rows = call.a.shape[:2]
    is_one_for_all = _in_blocks(call) and _dimensions("a_scale", call.a_scale) == 2
    return call._replace(
        a=transposed(call.b),
        b=transposed(call.a),
        bias=transposed(_columns("bias", call.bias, rows, count)),
        a_scale=matrix("b_scale", call.b_scale),
        b_scale=transposed(call.a_scale if is_one_for_all else _columns("a_scale", call.a_scale, rows, count)),
        c=matrix("c", call.c),
        residual=matrix("residual", call.residual),
    )
