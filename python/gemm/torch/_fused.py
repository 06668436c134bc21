"""What a rewritten forward calls in place of several layers.

Each function looks at the layers as they are now. If one has been replaced or hooked since `accelerate`, or if autograd
is recording, the layers are called one by one, as the original forward would call them.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from gemm._call import GATED, Activation
from gemm.torch._functions import linear
from gemm.torch._layers import LAYERS, WHOLE_TYPES, Linear, takes
from gemm.torch._operators import STACKED_LINEAR, is_unobserved, needs_gradient, run_if_stacked

# By name, so that transformers need not be imported.
_MODULES: dict[tuple[str, str], Activation] = {
    ("torch.nn.modules.activation", "ReLU"): "relu",
    ("torch.nn.modules.activation", "SiLU"): "silu",
    ("transformers.activations", "SiLUActivation"): "silu",
    ("transformers.activations", "GELUActivation"): "gelu",
    ("transformers.activations", "GELUTanh"): "gelu_tanh",
    ("transformers.activations", "NewGELUActivation"): "gelu_tanh",
    ("transformers.activations", "FastGELUActivation"): "gelu_tanh",
}
_GELUS: dict[str, Activation] = {"none": "gelu", "tanh": "gelu_tanh"}
GATE_WITH: dict[str | None, str | None] = {function: gated for gated, function in GATED.items()}


def activation_of(function: Any, approximate: str = "none") -> Activation | None:
    """The library's name for an activation module or function, if it has one."""
    kind = type(function)
    if kind is nn.GELU:
        return _GELUS.get(function.approximate)
    if isinstance(function, nn.Module):
        return _MODULES.get((kind.__module__, kind.__name__))
    if function is F.gelu:
        return _GELUS.get(approximate)
    if function is F.silu:
        return "silu"
    return "relu" if function is F.relu or function is torch.relu else None


def is_watched(module: Any) -> bool:
    """Whether calling the module does more than its class's forward, so that the call cannot be skipped."""
    return isinstance(module, nn.Module) and bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or "forward" in module.__dict__
    )


def _can_fuse(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    whole = type(x) in WHOLE_TYPES and type(weight) in WHOLE_TYPES
    return whole and takes(x, weight) and not weight.is_complex() and not needs_gradient(x, weight, bias)


def _stacked(x: Tensor, layers: tuple[Any, ...], activation: str | None) -> tuple[Tensor | None, list[Tensor]]:
    """The product with all the layers' weights, or None; and those weights."""
    weights, biases = [], []
    for layer in layers:
        if type(layer) is not Linear or is_watched(layer):
            return None, []
        parameters = layer._parameters  # This is several times faster than Module.__getattr__.
        if "weight" not in parameters or "bias" not in parameters:
            return None, []
        weights.append(parameters["weight"])
        if parameters["bias"] is not None:
            biases.append(parameters["bias"])
    if len(biases) not in (0, len(weights)) or (activation and weights[0].shape != weights[1].shape):
        return None, []
    if is_unobserved(x, *weights, *biases):
        return run_if_stacked(x, weights, biases, activation) if _can_fuse(x, weights[0], None) else None, weights
    for weight in weights:
        # Autocast's copies of the weights would not follow one another in memory.
        if not _can_fuse(x, weight, None) or (torch.is_autocast_enabled(x.device.type) and weight.itemsize > 2):
            return None, []
    return None if needs_gradient(*biases) else STACKED_LINEAR(x, weights, biases, activation), weights


def activated(function: Any, layer: Any, x: Tensor, **keywords: str) -> Tensor:
    """function(layer(x), **keywords)"""
    activation = activation_of(function, **keywords)
    if activation and type(layer) in LAYERS and not is_watched(layer) and not is_watched(function):
        weight, bias = layer.weight_by_rows(), layer.bias
        if _can_fuse(x, weight, bias):
            return linear(x, weight, bias, activation)
    return function(layer(x), **keywords)


def gated(function: Any, gate: Any, up: Any, x: Tensor, **keywords: str) -> Tensor:
    """function(gate(x), **keywords) * up(x)"""
    activation = activation_of(function, **keywords)
    if activation in GATE_WITH and not is_watched(function):
        result, _ = _stacked(x, (gate, up), GATE_WITH[activation])
        if result is not None:
            return result
    return activated(function, gate, x, **keywords) * up(x)


def projections(x: Tensor, *layers: Any) -> tuple[Tensor, ...] | None:
    """Each layer(x), as slices of one product's columns. None leaves the calls to the forward."""
    result, weights = _stacked(x, layers, None)
    return None if result is None else tuple(result.split_with_sizes([weight.shape[0] for weight in weights], -1))


def sequential_forward(self: nn.Sequential, input: Any) -> Any:
    """nn.Sequential.forward, in which a layer takes the activation that follows it."""
    modules = list(self._modules.values())
    index = 0
    while index < len(modules):
        if type(modules[index]) in LAYERS and index + 1 < len(modules) and activation_of(modules[index + 1]):
            input = activated(modules[index + 1], modules[index], input)
            index += 2
        else:
            input = modules[index](input)
            index += 1
    return input
