"""Weights that are narrower than the activations."""

from __future__ import annotations

import re
from typing import Any, Literal, NamedTuple, NoReturn

from gemm._extension import native
from gemm._frameworks import framework_of

WeightType = Literal["int4", "mxfp4", "nvfp4", "int8", "e4m3"]

# The library's names for a checkpoint's tensors, in the order that the extension takes them.
_ROLES = "codes", "scales", "zero_points", "group_index", "global_scale"


class Operand(NamedTuple):
    """Packed weights as the K x N operand of a product, in the order that the extension takes them."""

    memory: Any
    shape: tuple[int, ...]
    batch_stride: int
    packing: int
    ndim: int  # torch.compile cannot read a named tuple's properties

    def __reduce__(self) -> NoReturn:
        raise TypeError("the layout of packed weights is private, so save the tensors that they were made from")


class PackedWeight:
    """A quantised weight of N x K, or the E x N x K of a layer's experts, for float16 or bfloat16 activations.

    The `from_` methods take a checkpoint's tensors on the GPU, as they are stored, with one more dimension in front for
    experts. They copy what they need. `gemm.linear` takes the result as its weight, and `gemm.matmul` and
    `gemm.grouped_matmul` take it, or its `.mT`, as b.

    They raise ValueError or TypeError, with the name of the tensor that does not fit.
    """

    def __init__(self, operand: Operand, type: WeightType, dtype: Any) -> None:
        self.mT = self.T = operand
        self.type = type
        self._dtype = dtype

    @classmethod
    def from_gptq(
        cls,
        qweight: Any,
        qzeros: Any,
        scales: Any,
        g_idx: Any = None,
        group_size: int = 128,
        version: int = 1,
        *,
        bits: int = 4,
    ) -> PackedWeight:
        """`version` is 2 if the checkpoint's format is "gptq_v2". A `group_size` of -1 is all of K."""
        if version not in (1, 2):
            raise ValueError(f"version is {version!r}: it must be 1 or 2")
        tensors = {"qweight": qweight, "scales": scales, "qzeros": qzeros, "g_idx": g_idx}
        return cls._pack(tensors, _integers(bits), "gptq" if version == 1 else "gptq_v2", group_size)

    @classmethod
    def from_awq(cls, qweight: Any, qzeros: Any, scales: Any, group_size: int | None = None) -> PackedWeight:
        """For AWQ's "gemm" version, which is the usual one."""
        return cls._pack({"qweight": qweight, "scales": scales, "qzeros": qzeros}, "int4", "awq", group_size)

    @classmethod
    def from_compressed_tensors(
        cls,
        weight_packed: Any,
        weight_scale: Any,
        weight_zero_point: Any = None,
        weight_shape: Any = None,
        weight_g_idx: Any = None,
        group_size: int | None = None,
        *,
        bits: int = 4,
    ) -> PackedWeight:
        """For the format "pack-quantized". Its 8-bit formats are for `from_codes`, and its fp4 ones for their own."""
        tensors = {
            "weight_packed": weight_packed,
            "weight_scale": weight_scale,
            "weight_zero_point": weight_zero_point,
            "weight_g_idx": weight_g_idx,
        }
        k = 0
        if weight_shape is not None:
            *_, n, k = map(int, weight_shape)
            if _shape("weight_packed", weight_packed)[-2:-1] != (n,):
                raise ValueError(f"weight_shape has an N of {n}, but weight_packed is {tuple(weight_packed.shape)}")
        return cls._pack(tensors, _integers(bits), "compressed_tensors", group_size, k=k)

    @classmethod
    def from_mxfp4(cls, blocks: Any, scales: Any) -> PackedWeight:
        """`blocks` is uint8, of N x K/32 x 16 as in gpt-oss, or of N x K/2. `scales` is uint8, of N x K/32."""
        shape = _shape("blocks", blocks)
        if len(shape) == len(_shape("scales", scales)) + 1:
            if shape[-1] != 16:
                raise ValueError(f"blocks has shape {shape}, but a block of 32 weights is 16 bytes")
            blocks = blocks.reshape(*shape[:-2], shape[-2] * 16)
        return cls._pack({"blocks": blocks, "scales": scales}, "mxfp4")

    @classmethod
    def from_nvfp4(
        cls, weight: Any, weight_scale: Any, weight_scale_2: Any = None, *, weight_global_scale: Any = None
    ) -> PackedWeight:
        """ModelOpt's `weight_scale_2` multiplies the weights, and compressed-tensors' `weight_global_scale` divides."""
        divides = weight_global_scale is not None
        if divides and weight_scale_2 is not None:
            raise ValueError("give weight_scale_2 or weight_global_scale, but not both")
        name, scale = ("weight_global_scale", weight_global_scale) if divides else ("weight_scale_2", weight_scale_2)
        tensors = {"weight": weight, "weight_scale": weight_scale, "zero_points": None, "group_index": None}
        return cls._pack({**tensors, name: _as_column(name, scale, weight)}, "nvfp4", divides=divides)

    @classmethod
    def from_codes(
        cls, codes: Any, scales: Any, zero_points: Any = None, group_size: int | None = None
    ) -> PackedWeight:
        """`codes` is N x K of int8 or float8_e4m3fn, or N x K/2 of uint8 with two int4 in each, the first low.

        `scales` has one element, one for each output, or a column for each group. Its rows may also stand for 128
        outputs each. The zero point of int4 is 8 unless `zero_points` gives one for each output and group.
        """
        _shape("codes", codes)
        dtype = str(codes.dtype)
        kind: WeightType = "e4m3" if "float8" in dtype else "int4" if "uint8" in dtype else "int8"
        tensors = {"codes": codes, "scales": scales, "zero_points": zero_points}
        return cls._pack(
            {name: _as_column(name, array, codes) for name, array in tensors.items()}, kind, None, group_size
        )

    @classmethod
    def from_dense(
        cls, weight: Any, type: WeightType = "int4", group_size: int | None = None, zero_points: bool = False
    ) -> PackedWeight:
        """Rounds each weight to the nearest code. The groups are of 128 by default, and of 32 and 16 for fp4."""
        return cls._pack({"weight": weight}, type, "dense_with_zero_points" if zero_points else "dense", group_size)

    @property
    def shape(self) -> tuple[int, ...]:
        *experts, k, n = self.T.shape
        return (*experts, n, k)

    @property
    def nbytes(self) -> int:
        return int(self.T.memory.shape[0])

    def dequantize(self, dtype: Any = None) -> Any:
        """The weights as an array of this shape: by default in the scales' 16-bit dtype, or else in float32."""
        return native.dequantize(framework_of(type(self.T.memory)), self.T, self._dtype if dtype is None else dtype)

    def __repr__(self) -> str:
        return f"PackedWeight({self.type}, shape={self.shape})"

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self  # Nothing can change it.

    @classmethod
    def _pack(
        cls,
        tensors: dict[str, Any],
        kind: WeightType,
        format: str | None = None,
        group_size: int | None = None,
        k: int = 0,
        divides: bool = False,
    ) -> PackedWeight:
        """`tensors` has the caller's names for the first few of `_ROLES`."""
        names = dict(zip(_ROLES, tensors, strict=False))
        arrays = [*tensors.values(), *[None] * (len(_ROLES) - len(tensors))]
        if len(_shape(names["codes"], arrays[0])) not in (2, 3):
            raise ValueError(f"{names['codes']} has shape {tuple(arrays[0].shape)}: it must be 2-D, or 3-D for experts")
        framework = framework_of(type(arrays[0]))
        try:
            memory, shape, batch_stride, packing = native.pack(
                framework, *arrays, kind, format, 0 if group_size is None else group_size, k, divides
            )
        except (TypeError, ValueError) as error:
            message = re.sub(rf"\b({'|'.join(names)})\b", lambda role: names[role[0]], str(error))
            raise type(error)(message) from None
        stated = arrays[0 if arrays[1] is None else 1].dtype
        is_narrow = str(stated).endswith("float16") and kind not in ("mxfp4", "nvfp4")
        return cls(Operand(memory, shape, batch_stride, packing, len(shape)), kind, stated if is_narrow else "float32")


def as_operand(b: Any) -> Any:
    """Packed weights in the form that the extension takes, and any other operand as it is."""
    return b.T if type(b) is PackedWeight else b


def _integers(bits: int) -> WeightType:
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits!r}: it must be 4 or 8")
    return "int4" if bits == 4 else "int8"


def _shape(name: str, array: Any) -> tuple[int, ...]:
    if not hasattr(array, "shape"):
        raise TypeError(f"{name} is a {type(array).__name__}, not an array")
    return tuple(array.shape)


def _as_column(name: str, array: Any, codes: Any) -> Any:
    """Gives an array the dimensions of the codes. The missing ones are the last, which it does not vary along."""
    if array is None:
        return None
    shape = _shape(name, array)
    return array.reshape(shape + (1,) * (len(_shape("the weight", codes)) - len(shape)))
