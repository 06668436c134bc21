"""GPU matrix multiplication for PyTorch, CuPy and JAX arrays.

    d = gemm.matmul(a, b)
    y = gemm.linear(x, weight, bias, activation="gelu")

Importing this package imports no framework. `gemm.torch` has the same functions as PyTorch operators, and
`gemm.torch.accelerate`, which makes a whole model use them.
"""

from gemm._call import Activation, Options
from gemm._products import explain, grouped_matmul, linear, matmul
from gemm._quantize import quantize
from gemm._weights import PackedWeight

__all__ = ["Activation", "Options", "PackedWeight", "explain", "grouped_matmul", "linear", "matmul", "quantize"]
