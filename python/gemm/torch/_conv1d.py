"""The class that `accelerate` gives to GPT-2's layers. It stands apart because it imports transformers."""

from torch import Tensor
from transformers import pytorch_utils

from gemm.torch._functions import linear
from gemm.torch._layers import LAYERS, takes


class Conv1D(pytorch_utils.Conv1D):
    """A Conv1D that multiplies with gemm. It is a linear layer whose weight is K x N."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight_by_rows(), self.bias) if takes(x, self.weight) else super().forward(x)

    def weight_by_rows(self) -> Tensor:
        return self.weight.t()


LAYERS.append(Conv1D)
