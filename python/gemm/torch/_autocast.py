"""Under autocast, the operators cast as PyTorch's own products do."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

from gemm._call import Call
from gemm.torch._fake import result_dtype
from gemm.torch._operators import GROUPED_MATMUL, LINEAR, MATMUL, MLP, STACKED_LINEAR, in_groups, library

_KEYS = DispatchKeySet(DispatchKey.AutocastCUDA) | DispatchKeySet(DispatchKey.AutocastCPU)


def _cast(device: str, tensor: Any) -> Any:
    eligible = tensor is not None and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return tensor.to(torch.get_autocast_dtype(device)) if eligible else tensor


def _finish(operator: Any, call: Call, count: int) -> Tensor:
    """Calls the operator with the first `count` arguments. A wider residual stays wide, as it does under `+`."""
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        if call.residual is None or call.residual.dtype == result_dtype(call):
            return operator(*call[:count])
        return operator(*call._replace(residual=None)[:count]) + call.residual


def _cast_call(device: str, call: Call) -> Call:
    call = call._replace(a=_cast(device, call.a), b=_cast(device, call.b), bias=_cast(device, call.bias))
    if call.c is not None:
        call = call._replace(c=call.c.to(result_dtype(call)))
    if call.a.dtype != torch.float32:
        call = call._replace(precision=None)
    return call


def _matmul(device: str, *arguments: Any) -> Tensor:
    return _finish(MATMUL, _cast_call(device, Call(*arguments)), len(Call._fields))


def _grouped_matmul(
    device: str, a: Tensor, b: Tensor, ends: Tensor, gather: Tensor | None = None, *options: Any
) -> Tensor:
    call = _cast_call(device, Call(a, b, *options))
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        if call.residual is None or call.residual.dtype == result_dtype(call):
            return GROUPED_MATMUL(call.a, call.b, ends, gather, *call[2:])
        result = GROUPED_MATMUL(call.a, call.b, ends, gather, *call._replace(residual=None)[2:]) + call.residual
        return in_groups(result, ends) if b.ndim == 3 else result


def _linear(device: str, *arguments: Any) -> Tensor:
    operands = [_cast(device, tensor) for tensor in arguments[:3]]
    return _finish(LINEAR, Call(*operands, *arguments[3:]), len(arguments))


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
