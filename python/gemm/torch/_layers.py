"""The classes that `accelerate` gives to single layers. They add behaviour and no state."""

import torch
from torch import Tensor, nn

from gemm._extension import native
from gemm.torch._functions import linear
from gemm.torch._operators import WHOLE_TYPES, is_transformed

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


class Linear(nn.Linear):
    """An nn.Linear that multiplies with gemm. On the CPU, and for inputs that gemm does not take, it is unchanged."""

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        return linear(input, weight, self.bias) if takes(input, weight) else super().forward(input)

    def weight_by_rows(self) -> Tensor:
        """The weight as N x K."""
        return self.weight


# The classes whose forward is just one product. Conv1D joins when a model has one.
LAYERS: list[type] = [Linear]
