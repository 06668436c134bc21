"""The classes that `accelerate` gives to single layers. They add behaviour and no state."""

from typing import Any

import torch
from torch import Tensor, nn

from gemm._extension import native
from gemm.torch._functions import linear
from gemm.torch._operators import DISPATCHER, NOBODY, WHOLE_TYPES, is_transformed, observer, run_linear
from gemm.torch._training import can_record, record_plain

DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128)
KNOWN_TYPES: tuple[type, ...] = WHOLE_TYPES
if torch.distributed.is_available():
    from torch.distributed._functional_collectives import AsyncCollectiveTensor
    from torch.distributed.tensor import DTensor

    KNOWN_TYPES += (DTensor, AsyncCollectiveTensor)

_IS_ON_DEVICE = f"is_{native.DEVICE}"


def is_on_device(tensor: Tensor) -> bool:
    return bool(getattr(tensor, _IS_ON_DEVICE))


def takes(x: Tensor, weight: Tensor) -> bool:
    """Whether gemm can do this layer's product. Anything else is PyTorch's to do, or to refuse."""
    return bool(
        type(x) in KNOWN_TYPES
        and type(weight) in KNOWN_TYPES
        and getattr(x, _IS_ON_DEVICE)
        and weight.dtype in DTYPES
        and (x.dtype == weight.dtype or torch.is_autocast_enabled(native.DEVICE))
        and x.layout == weight.layout == torch.strided
        and not x.is_nested
        and not is_transformed()
    )


def takes_directly(x: Tensor, weight: Tensor) -> bool:
    """`takes`, for tensors that the dispatcher need not see."""
    dtype = x.dtype
    return bool(
        dtype is weight.dtype
        and dtype in DTYPES
        and getattr(x, _IS_ON_DEVICE)
        and x.layout is weight.layout is torch.strided
        and not x.is_nested
    )


def forward_directly(layer: Any, x: Tensor) -> Tensor | None:
    """The layer's result, in the usual case that it needs no dispatcher. A model's eager speed depends on this."""
    parameters = layer._parameters  # This is several times faster than Module.__getattr__.
    weight, bias = parameters.get("weight", False), parameters.get("bias", False)  # False is no plain tensor.
    seen_by = observer(x, weight, bias)
    if seen_by == DISPATCHER or not takes_directly(x, weight):
        return None
    if seen_by == NOBODY:
        return run_linear(x, weight, bias, None, None, layer._gemm_transposed)
    if can_record(x, (weight,), () if bias is None else (bias,)):
        return record_plain(x, weight, bias, None, layer._gemm_transposed, True)
    return None


class Linear(nn.Linear):
    """An nn.Linear that multiplies with gemm. On the CPU, and for inputs that gemm does not take, it is unchanged."""

    _gemm_transposed = False  # whether the weight is K x N

    def forward(self, input: Tensor) -> Tensor:
        if (result := forward_directly(self, input)) is not None:
            return result
        weight = self.weight
        return linear(input, weight, self.bias) if takes(input, weight) else super().forward(input)


# The classes whose forward is just one product. Conv1D joins when a model has one.
LAYERS: list[type] = [Linear]
