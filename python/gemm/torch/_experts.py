"""A layer of experts. The host never waits, and every sum has a fixed order.

Each of a token's choices is a row. The rows are sorted by expert, multiplied in groups, and summed for each token.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gemm._call import Activation
from gemm.torch._functions import grouped_matmul
from gemm.torch._operators import needs_gradient

# Beyond this many keys, PyTorch sorts with a kernel for each byte of their type.
_LONG_SORT = 4096


class Routing:
    """Which row is which. The rows that chose no expert come last, past the end of the last group."""

    def __init__(self, choices: Tensor, count: int) -> None:
        self.shape = choices.shape
        keys = F.threshold(choices.flatten(), -1, count)
        if not torch.compiler.is_compiling() and keys.shape[0] > _LONG_SORT and count < 2**15:
            keys = keys.clamp(max=count).to(torch.uint8 if count < 2**8 else torch.int16)
        self.experts, self.order = keys.sort(stable=True)
        numbers = torch.arange(count, dtype=keys.dtype, device=keys.device)
        self.ends = torch.searchsorted(self.experts, numbers, right=True, out_int32=True)
        self.tokens = self.ends.new_empty(keys.shape)
        torch.floor_divide(self.order, self.shape[1], out=self.tokens)

    def rows(self) -> Tensor:
        """The row of each choice. Only the last step needs it, so the host works it out while the GPU multiplies."""
        numbers = torch.arange(self.order.shape[0], device=self.order.device)
        return torch.empty_like(numbers).scatter_(0, self.order, numbers).view(self.shape)


class _Move(torch.autograd.Function):
    """Copies each token to its rows, or sums its rows. Each is the other's gradient, so neither needs atomics."""

    @staticmethod
    def forward(context: Any, values: Tensor, tokens: Tensor, rows: Tensor, sums: bool) -> Tensor:
        context.save_for_backward(tokens, rows)
        context.sums = sums
        return F.embedding_bag(rows, values.detach(), mode="sum") if sums else values.index_select(0, tokens)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _Move.apply(gradient, *context.saved_tensors, not context.sums), None, None, None


def experts(
    x: Tensor,
    choices: Tensor,
    routing_weights: Tensor,
    w1: Tensor,
    w2: Tensor,
    *,
    b1: Tensor | None = None,
    b2: Tensor | None = None,
    activation: Activation | Callable[[Tensor], Tensor] | None = "swiglu",
    interleaved_gates: bool = False,
    norm: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Tensor:
    """For each token, the weighted sum of mlp(token, w1[e], b1[e], w2[e], b2[e]) over the experts e that it chose.

    x: ... x H, the tokens.
    choices, routing_weights: ... x k, each token's experts and their weights, which are finite. A choice outside
        0 to E - 1 adds nothing.
    w1, b1: E x N x H and E x N. With a gated activation N is 2 I, and otherwise I.
    w2, b2: E x H x I and E x H.
    activation: a name as for `matmul`, or a function of the first product's rows.
    norm: a function of the second product's rows and of their experts' numbers, which comes before the weights.
    """
    _check(x, choices, routing_weights, w1, w2)
    shape, choices = x.shape[:-1], choices.reshape(-1, choices.shape[-1])
    x, weights = x.reshape(choices.shape[0], x.shape[-1]), routing_weights.reshape(choices.shape)
    routing = Routing(choices, w1.shape[0])
    options: dict[str, Any] = {"bias": b1}
    if not callable(activation):
        options |= {"activation": activation, "interleaved_gates": interleaved_gates}

    if needs_gradient(x, w1, b1):  # The gradient of w1 needs the rows themselves.
        rows = routing.rows()
        hidden = grouped_matmul(_Move.apply(x, routing.tokens, rows, False), w1.mT, routing.ends, **options)
    else:
        hidden = grouped_matmul(x, w1.mT, routing.ends, routing.tokens, **options)
        rows = routing.rows()
    hidden = activation(hidden) if callable(activation) else hidden

    def second_product(hidden: Tensor) -> Tensor:
        values = grouped_matmul(hidden, w2.mT, routing.ends, bias=b2)
        if norm is None:
            return values
        numbers = routing.experts.long()
        return norm(values, numbers.clamp(max=w1.shape[0] - 1)).where(numbers.unsqueeze(1) < w1.shape[0], 0)

    if norm is None and not needs_gradient(hidden, weights, w2, b2):
        values = second_product(hidden)
        result = F.embedding_bag(rows, values, mode="sum", per_sample_weights=weights.to(values.dtype))
    else:
        column = weights.reshape(-1, 1).index_select(0, routing.order)
        if b2 is None and norm is None and w2.shape[2] < w2.shape[1]:  # The narrower rows are quicker to scale.
            values = second_product(hidden * column.to(hidden.dtype))
        else:
            values = second_product(hidden)
            values = values * column.to(values.dtype)
        result = _Move.apply(values, routing.tokens, rows, True)
    return result.view(*shape, result.shape[-1])


def _check(x: Tensor, choices: Tensor, weights: Tensor, w1: Tensor, w2: Tensor) -> None:
    if choices.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"choices has the dtype {choices.dtype}: it must be int64 or int32")
    if min(x.ndim, choices.ndim) == 0 or choices.shape[:-1] != x.shape[:-1] or choices.shape[-1] == 0:
        raise ValueError(
            f"x has shape {tuple(x.shape)} and choices {tuple(choices.shape)}: each token needs a row of choices"
        )
    if weights.shape != choices.shape:
        raise ValueError(f"routing_weights has shape {tuple(weights.shape)}, but choices has {tuple(choices.shape)}")
    if w1.ndim != 3 or w2.ndim != 3 or w1.shape[0] != w2.shape[0]:
        raise ValueError(
            f"w1 and w2 have shapes {tuple(w1.shape)} and {tuple(w2.shape)}: each needs a matrix for each expert"
        )
