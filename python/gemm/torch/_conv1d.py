"""The class that `accelerate` gives to GPT-2's layers. It stands apart because it imports transformers."""

from torch import Tensor
from transformers import pytorch_utils

from gemm.torch._functions import linear
from gemm.torch._layers import LAYERS, forward_directly, takes


class Conv1D(pytorch_utils.Conv1D):
    """A Conv1D that multiplies with gemm. It is a linear layer whose weight is K x N."""

    _gemm_transposed = True

    def forward(self, x: Tensor) -> Tensor:
        if (result := forward_directly(self, x)) is not None:
            return result
        return linear(x, self.weight.t(), self.bias) if takes(x, self.weight) else super().forward(x)


LAYERS.append(Conv1D)
