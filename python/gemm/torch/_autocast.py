"""Under autocast, the operators cast as PyTorch's own products do."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

from gemm._call import Call
from gemm._groups import Groups
from gemm.torch._fake import result_dtype
from gemm.torch._operators import (
    GROUPED_MATMUL,
    LINEAR,
    MATMUL,
    MLP,
    STACKED_LINEAR,
    dispatch_product,
    in_groups,
    library,
)

_KEYS = DispatchKeySet(DispatchKey.AutocastCUDA) | DispatchKeySet(DispatchKey.AutocastCPU)


def _cast(device: str, tensor: Any) -> Any:
    eligible = tensor is not None and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return tensor.to(torch.get_autocast_dtype(device)) if eligible else tensor


def _finish(multiply: Callable[[Call], Tensor], call: Call, ends: Tensor | None = None) -> Tensor:
    """A wider residual stays wide, as it does under `+`. It is not added to the rows past the `ends`."""
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        if call.residual is None or call.residual.dtype == result_dtype(call):
            return multiply(call)
        result = multiply(call._replace(residual=None)) + call.residual
        return result if ends is None else in_groups(result, ends)


def _cast_call(device: str, call: Call) -> Call:
    call = call._replace(a=_cast(device, call.a), b=_cast(device, call.b), bias=_cast(device, call.bias))
    if call.c is not None:
        call = call._replace(c=call.c.to(result_dtype(call)))
    if call.a.dtype != torch.float32:
        call = call._replace(precision=None)
    return call


def _matmul(device: str, *arguments: Any) -> Tensor:
    return _finish(dispatch_product, _cast_call(device, Call(*arguments)))


def _grouped_matmul(
    device: str, a: Tensor, b: Tensor, ends: Tensor, gather: Tensor | None = None, *options: Any
) -> Tensor:
    multiply = functools.partial(dispatch_product, groups=Groups(ends, gather))
    return _finish(multiply, _cast_call(device, Call(a, b, *options)), ends if b.ndim == 3 else None)


def _linear(device: str, *arguments: Any) -> Tensor:
    operands = [_cast(device, tensor) for tensor in arguments[:3]]
    return _finish(lambda call: LINEAR(*call[: len(arguments)]), Call(*operands, *arguments[3:]))


def _stacked_linear(device: str, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], *rest: Any) -> Tensor:
    cast = functools.partial(_cast, device)
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return STACKED_LINEAR(cast(x), list(map(cast, weights)), list(map(cast, biases)), *rest)


def _mlp(
    device: str, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], activation: str, *rest: Any
) -> Tensor:
    def joined(parts: Sequence[Tensor]) -> list[Tensor]:
        """Copies would not follow one another in memory, so they are joined once for both passes."""
        copies = [_cast(device, part) for part in parts]
        return [torch.cat(copies)] if len(parts) > 1 and copies[0] is not parts[0] else copies

    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return MLP(_cast(device, x), joined(weights), joined(biases), activation, *(_cast(device, one) for one in rest))


_KERNELS = {
    MATMUL: _matmul,
    GROUPED_MATMUL: _grouped_matmul,
    LINEAR: _linear,
    STACKED_LINEAR: _stacked_linear,
    MLP: _mlp,
}
for _device, _key in (("cuda", "AutocastCUDA"), ("cpu", "AutocastCPU")):
    for _operator, _kernel in _KERNELS.items():
        library.impl(_operator, functools.partial(_kernel, _device), _key)
