"""The arguments of a product."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict

Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"]

# The gated activations that only multiply up by a function of the gate, and those functions.
GATE_FUNCTIONS: dict[str | None, Activation] = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}
GATED = (*GATE_FUNCTIONS, "clamped_swiglu")


class Options(TypedDict, total=False):
    """The keywords that `matmul`, `grouped_matmul` and `explain` share. `gemm.matmul` says what they mean."""

    out_dtype: Any
    alpha: complex
    beta: complex
    c: Any
    bias: Any
    activation: Activation | None
    residual: Any
    a_scale: Any
    b_scale: Any
    precision: Literal["tf32", "split"] | None
    split_k: int
    reduction: Literal["parallel", "serial", "cluster", "stream_k"] | None
    batch_invariant: bool
    max_sms: int
    fast_accumulation: bool
    kernel: str | None
    interleaved_gates: bool


class Call(NamedTuple):
    """The operands and the options, in the order that the extension and the operator gemm::matmul take them."""

    a: Any
    b: Any
    bias: Any = None
    activation: str | None = None
    residual: Any = None
    c: Any = None
    a_scale: Any = None
    b_scale: Any = None
    alpha: complex = 1
    beta: complex = 0
    out_dtype: Any = None
    precision: str | None = None
    split_k: int = 0
    reduction: str | None = None
    batch_invariant: bool = False
    max_sms: int = 0
    fast_accumulation: bool = False
    kernel: str | None = None
    interleaved_gates: bool = False

    def arrays(self) -> tuple[Any, ...]:
        return self.a, self.b, self.bias, self.residual, self.c, self.a_scale, self.b_scale

    def has_block_scales(self, gather: Any = None) -> bool:
        """Whether a scale is no column or row of the result. The extension reads it as blocks, or refuses it."""
        if self.a_scale is not None and self.a.ndim == 1 == self.a_scale.ndim and self.a_scale.shape[0] > 1:
            return True  # A vector has one row, so its scales can only run along K.
        rows = gather.shape[0] if gather is not None else self.a.shape[-2] if self.a.ndim > 1 else 1
        columns = self.b.shape[-1] if self.b.ndim > 1 else 1
        return _misfits(self.a_scale, rows, 1) or _misfits(self.b_scale, 1, columns)


def _misfits(scale: Any, rows: int, columns: int) -> bool:
    """Whether a scale has matrices that do not broadcast to these extents."""
    if scale is None or scale.ndim < 2:
        return False
    return scale.shape[-2] not in (1, rows) or scale.shape[-1] not in (1, columns)


class Training(NamedTuple):
    """The arrays of the options for training and of a quantised result, in the order that the extension takes them."""

    pre_activation: Any = None
    gradient_at: Any = None
    sums: Any = None
    amax: Any = None
    out_scale: Any = None


class AllOptions(Options, total=False):
    """With those that only `gemm.matmul` and `gemm.explain` take, since autograd could not follow them."""

    pre_activation: Any
    gradient_at: Any
    sums: Any
    amax: Any
    out_scale: Any


def split_options(a: Any, b: Any, options: Mapping[str, Any]) -> tuple[Call, Training | None]:
    if options.keys().isdisjoint(Training._fields):
        return Call(a, b, **options), None
    rest = {name: value for name, value in options.items() if name not in Training._fields}
    return Call(a, b, **rest), Training(*map(options.get, Training._fields))


def check_out_dtype(out: Any, out_dtype: Any) -> None:
    if out is not None and out_dtype is not None and out.dtype != out_dtype:
        raise TypeError(f"out's dtype is {out.dtype}, but out_dtype is {out_dtype}")
