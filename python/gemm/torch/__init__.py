"""gemm's products as PyTorch operators, with autograd, autocast, torch.compile and DTensor.

y = gemm.torch.linear(x, weight, bias, activation="gelu")
print(gemm.torch.accelerate(model))
"""

import torch

from gemm.torch import (  # noqa: F401  Each registers its part of the operators.
    _autocast,
    _autograd,
    _fake,
    _group_gradients,
    _transformers,
)
from gemm.torch._accelerate import Report, accelerate
from gemm.torch._experts import experts
from gemm.torch._functions import grouped_matmul, linear, matmul, mlp
from gemm.torch._layers import Linear
from gemm.torch._quantize import quantize

if torch.distributed.is_available():
    from gemm.torch import _sharding  # noqa: F401

__all__ = ["Linear", "Report", "accelerate", "experts", "grouped_matmul", "linear", "matmul", "mlp", "quantize"]
