"""GPU matrix multiplication for PyTorch, CuPy and JAX arrays.

    d = gemm.matmul(a, b)
    y = gemm.linear(x, weight, bias, activation="gelu")

Importing this package imports no framework. `gemm.torch` has the same functions as PyTorch operators, and
`gemm.torch.accelerate`, which makes a whole model use them.
"""

from gemm._call import Activation, Options
from gemm._config import Check, Config, Operand, Plan
from gemm._own import Epilogue
from gemm._products import explain, grouped_matmul, linear, matmul
from gemm._quantize import quantize
from gemm._tune import Tuned, tune
from gemm._weights import PackedWeight

__all__ = [
    "Activation",
    "Check",
    "Config",
    "Epilogue",
    "Operand",
    "Options",
    "PackedWeight",
    "Plan",
    "Tuned",
    "explain",
    "grouped_matmul",
    "linear",
    "matmul",
    "quantize",
    "tune",
]
