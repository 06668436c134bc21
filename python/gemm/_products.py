"""The functions that take any framework's arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from gemm._call import Activation, AllOptions, Call, Options, Training, check_out_dtype, split_options
from gemm._config import Config
from gemm._extension import native
from gemm._frameworks import framework_of
from gemm._groups import Groups, arrange, transposed
from gemm._own import Epilogue, Own, own_call
from gemm._weights import Operand, PackedWeight, as_operand

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = TypeVar("Array")


def matmul(
    a: Array,
    b: Array | PackedWeight | Operand,
    out: Array | None = None,
    *,
    workspace: Any = None,
    config: Config | None = None,
    epilogue: Epilogue | str | None = None,
    **options: Unpack[AllOptions],
) -> Array:
    """Returns activation(alpha * a_scale * b_scale * (a @ b) + beta * c + bias) + residual.

    The arrays are PyTorch's, CuPy's or JAX's, on one GPU, and so is the result. Shapes, strides and broadcasting are as
    in torch.matmul. The product is queued on the framework's current stream. JAX has none, so it is waited for.
    b may also be a `PackedWeight`, which stands for its transpose.

    out: an array to write the result to. It may be c or residual, but must not overlap another input.
    out_dtype: by default a's; int32 for int8 and uint8 operands, and bfloat16 for fp8 ones.
    alpha, beta: numbers, by default 1 and 0.
    c, residual: arrays of the result's dtype that broadcast to its shape.
    bias: a row of N or a column of M x 1, for all batches or for each.
    activation: "relu", "gelu", "gelu_tanh" or "silu". "swiglu", "geglu" and "geglu_tanh" take b's columns as a gate
        half and an up half, and return activation(gate) * up + beta * c + residual, which is half as wide.
        "clamped_swiglu" is gpt-oss's: (clamp(up, -7, 7) + 1) * g * sigmoid(1.702 * g), where g is min(gate, 7).
    interleaved_gates: b's even columns are the gate, and its odd ones are the up projection.
    a_scale, b_scale: float32 arrays with one element, or with one for each row of a and for each column of b.
        For fp8 they may have one for each block instead: a_scale for 1 x 128 or 128 x 128 of a, and b_scale for
        128 x 128 or 128 x 1 of b. The last blocks may be partial. `quantize` makes them.
    out_scale: a float32 array with an element for each 1 x 128 of the result, which is then quantised to e4m3.
    precision: "tf32" multiplies float32 operands on the tensor cores. "split" does so for float32 and complex64
        with about float32's accuracy, on Hopper.
    split_k, reduction, batch_invariant, max_sms, fast_accumulation, kernel: as in C++. An enumerator is a string.
    workspace: a 1-D array to use as scratch memory, in place of the library's own.

    These compile a kernel on first use, and are not for tensors that autograd records:
    config: a gemm.Config, whose kernel then runs on the arrays as they lie.
    epilogue: C++ that is applied to each result last, as a string such as "value * value" or as a gemm.Epilogue.

    For training, and not for tensors that autograd records:
    pre_activation: an array of the shape of a @ b, which takes the values before the activation.
    gradient_at: the activation's saved input. The product is multiplied by the derivative there, and not activated.
        For a gated activation it holds gate and up, and the result, twice as wide as b, holds their gradients.
    sums: a row that takes the sum of each column of a 2-D result, or a column of M x 1 for the sum of each row.
    amax: an array of one element, which takes the result's largest magnitude.

    Raises ValueError, TypeError, MemoryError or RuntimeError, with nothing written.
    """
    framework = framework_of(type(a))
    call, training = split_options(a, as_operand(b), options)
    result: Array
    own = None
    if config is not None or epilogue is not None:
        own, call = own_call(framework, call, out, config, epilogue, *training or ())
    elif framework.needs_operators(out, *call.arrays(), *training or ()):
        from gemm import torch as operators

        _refuse_in_operators(workspace=workspace, **training._asdict() if training else {})
        result = operators.matmul(a, b, out=out, **dict(zip(Call._fields[2:], call[2:], strict=True)))
        return result
    check_out_dtype(out, call.out_dtype)
    for written in (out, workspace, *(training._replace(gradient_at=None) if training else ())):
        if written is not None:
            framework.before_writing(written)
    result = native.matmul(framework, out, workspace, training, None, own, *call)
    return result


def _refuse_in_operators(**arrays: Any) -> None:
    for name, array in arrays.items():
        if array is not None:
            raise TypeError(f"{name} cannot be used with tensors that need gradients, or with tensor subclasses")


def grouped_matmul(
    a: Array,
    b: Array | PackedWeight | Operand,
    ends: Array | None = None,
    gather: Array | None = None,
    *,
    out: Array | None = None,
    workspace: Any = None,
    out_scale: Array | None = None,
    config: Config | None = None,
    epilogue: Epilogue | str | None = None,
    **options: Unpack[Options],
) -> Array:
    """Multiplies in G groups, whose sizes the host never reads. The forms are those of torch._grouped_mm.

        a          b          result
        M x K      G x K x N  M x N      a group is some rows of a and of the result
        M x K      K x N      G x M x N  a group is a part of K
        G x M x K  K x N      M x N      a group is some columns of b and of the result, which is column-major
        G x M x K  G x K x N  G x M x N  batches, with no ends

    ends: int32, where each group ends. Rows or columns past the last group are 0, or untouched in `out`.
    gather: int32. Row i of the first form's result comes from a[gather[i]], and column i of the third's from
        b[:, gather[i]]. An index that is out of range stands for zeros.

    The options are `matmul`'s, without those for training. A bias or a scale that runs along a side which the groups do
    not divide may have one more dimension in front, to differ by group: a bias of G x N, for example. Scales in blocks
    have the dimensions of their operand, and are gathered with it.
    """
    call = Call(a, as_operand(b), **options)
    framework = framework_of(type(a))
    result: Array
    own = None
    if config is not None or epilogue is not None:
        own, call = own_call(framework, call, out, config, epilogue, out_scale, ends, gather)
    elif framework.needs_operators(out, out_scale, ends, gather, *call.arrays()):
        from gemm import torch as operators

        _refuse_in_operators(workspace=workspace, out_scale=out_scale)
        result = operators.grouped_matmul(a, b, ends, gather, out=out, **options)
        return result
    check_out_dtype(out, call.out_dtype)
    call, groups, turned, training = _arrange(call, Groups(ends, gather), own, out_scale)
    for written in (out, workspace, out_scale):
        if written is not None:
            framework.before_writing(written)
    result = native.matmul(framework, transposed(out) if turned else out, workspace, training, groups, own, *call)
    return out if out is not None else transposed(result) if turned else result


def _arrange(
    call: Call, given: Groups, own: Own | None, out_scale: Any
) -> tuple[Call, Groups | None, bool, Training | None]:
    """`arrange`, with the options that cannot follow a call to its transpose."""
    call, groups, turned = arrange(call, given)
    if turned and own:
        raise TypeError("config and epilogue need groups that divide a's rows or K: multiply b.T by a.mT instead")
    if turned and out_scale is not None:
        raise TypeError("out_scale cannot be used with a 3-D a and a 2-D b, whose groups could start inside a block")
    return call, groups, turned, None if out_scale is None else Training(out_scale=out_scale)


def linear(
    x: Array,
    weight: Array | PackedWeight,
    bias: Array | None = None,
    activation: Activation | None = None,
    residual: Array | None = None,
) -> Array:
    """Returns activation(x @ weight.T + bias) + residual, for a weight of N x K, which may be a `PackedWeight`.

    With a gated activation, the weight's first N / 2 rows are the gate and the rest are the up projection.
    `matmul` describes the arguments.
    """
    framework = framework_of(type(x))
    result: Array
    if framework.needs_operators(x, weight, bias, residual):
        from gemm import torch as operators

        result = operators.linear(x, weight, bias, activation, residual)
    elif type(weight) is PackedWeight:
        result = native.linear(framework, x, weight.T, bias, activation, residual, None, None, True)
    elif isinstance(weight, tuple) or type(bias) is tuple:
        raise TypeError("weight and bias must be arrays, not tuples")
    else:
        result = native.linear(framework, x, weight, bias, activation, residual, None, None, False)
    return result


def explain(
    a: Array,
    b: Array | PackedWeight | Operand,
    out: Array | None = None,
    *,
    ends: Array | None = None,
    gather: Array | None = None,
    workspace: Any = None,
    config: Config | None = None,
    epilogue: Epilogue | str | None = None,
    **options: Unpack[AllOptions],
) -> str:
    """Says what `matmul` would run and why, and which arrays it would copy first. With `ends`, `grouped_matmul`."""
    call, training = split_options(a, as_operand(b), options)
    check_out_dtype(out, call.out_dtype)
    framework = framework_of(type(a))
    own = groups = None
    if config is not None or epilogue is not None:
        own, call = own_call(framework, call, out, config, epilogue)
    if ends is not None or gather is not None:
        if training and any(array is not None for array in training._replace(out_scale=None)):
            raise TypeError("groups take none of the options for training")
        call, groups, turned, training = _arrange(call, Groups(ends, gather), own, options.get("out_scale"))
        out = transposed(out) if turned else out
    return native.explain(framework, out, workspace, training, groups, own, *call)
