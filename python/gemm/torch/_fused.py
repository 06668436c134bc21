"""What a rewritten forward calls in place of several layers.

Each function looks at the layers as they are now. If one has been replaced or hooked since `accelerate`, the layers are
called one by one, as the original forward would call them.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from gemm._call import GATE_FUNCTIONS, Activation
from gemm.torch._functions import linear
from gemm.torch._layers import LAYERS, Linear, takes
from gemm.torch._operators import MLP, STACKED_LINEAR, WHOLE_TYPES, is_unobserved, needs_gradient, run_if_stacked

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
GATE_WITH: dict[str | None, str | None] = {function: gated for gated, function in GATE_FUNCTIONS.items()}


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
        or module._backward_hooks
        or module._backward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or "forward" in module.__dict__
    )


def can_fuse(x: Tensor, weight: Tensor) -> bool:
    return type(x) in WHOLE_TYPES and type(weight) in WHOLE_TYPES and takes(x, weight) and not weight.is_complex()


def _parameters(layers: tuple[Any, ...], gates: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The layers' weights and biases; or no weights, unless the layers can be one product."""
    weights, biases = [], []
    for layer in layers:
        if type(layer) is not Linear or is_watched(layer):
            return [], []
        parameters = layer._parameters  # This is several times faster than Module.__getattr__.
        if "weight" not in parameters or "bias" not in parameters:
            return [], []
        weights.append(parameters["weight"])
        if parameters["bias"] is not None:
            biases.append(parameters["bias"])
    if len(biases) not in (0, len(weights)) or (gates and weights[0].shape != weights[1].shape):
        return [], []
    return weights, biases


def _stacked(x: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str | None) -> Tensor | None:
    """The product with all the weights, unless autograd is recording, or separate products would be as quick."""
    if is_unobserved(x, *weights, *biases):
        return run_if_stacked(x, weights, biases, activation) if can_fuse(x, weights[0]) else None
    for weight in weights:
        # Autocast's copies of the weights would not follow one another in memory.
        if not can_fuse(x, weight) or (torch.is_autocast_enabled(x.device.type) and weight.itemsize > 2):
            return None
    # torch.jit.trace checks its record by tracing again with no gradients, so both must take the same way.
    if needs_gradient(x, *weights, *biases) or torch.jit.is_tracing():
        return None
    return STACKED_LINEAR(x, weights, biases, activation)


def _recorded(
    x: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str | None, then: Any
) -> Tensor | None:
    """The layers and the one after them as one step of autograd, if it is recording."""
    if type(x) not in WHOLE_TYPES or not needs_gradient(x, *weights, *biases):
        return None
    if type(then) not in LAYERS or is_watched(then) or torch.jit.is_tracing():
        return None
    last = then.weight_by_rows()
    if not all(can_fuse(x, weight) for weight in (*weights, last)):
        return None
    return MLP(x, weights, biases, activation, last, then.bias)


def _followed(hidden: Tensor, then: Any) -> Tensor:
    return hidden if then is None else then(hidden)


def activated(function: Any, layer: Any, x: Tensor, then: Any = None, **keywords: str) -> Tensor:
    """then(function(layer(x), **keywords))"""
    activation = activation_of(function, **keywords)
    if activation and type(layer) in LAYERS and not is_watched(layer) and not is_watched(function):
        weight, bias = layer.weight_by_rows(), layer.bias
        if can_fuse(x, weight):
            result = _recorded(x, [weight], [] if bias is None else [bias], activation, then)
            return _followed(linear(x, weight, bias, activation), then) if result is None else result
    return _followed(function(layer(x), **keywords), then)


def gated(function: Any, gate: Any, up: Any, x: Tensor, then: Any = None, **keywords: str) -> Tensor:
    """then(function(gate(x), **keywords) * up(x))"""
    activation = activation_of(function, **keywords)
    weights, biases = _parameters((gate, up), gates=True)
    if weights and activation in GATE_WITH and not is_watched(function):
        result = _stacked(x, weights, biases, GATE_WITH[activation])
        if result is not None:
            return _followed(result, then)
        result = _recorded(x, weights, biases, GATE_WITH[activation], then)
        if result is not None:
            return result
    return _followed(activated(function, gate, x, **keywords) * up(x), then)


def projections(x: Tensor, *layers: Any) -> tuple[Tensor, ...] | None:
    """Each layer(x), as slices of one product's columns. None leaves the calls to the forward."""
    weights, biases = _parameters(layers, gates=False)
    result = _stacked(x, weights, biases, None) if weights else None
    return None if result is None else tuple(result.split_with_sizes([weight.shape[0] for weight in weights], -1))


def sequential_forward(self: nn.Sequential, input: Any) -> Any:
    """nn.Sequential.forward, in which a layer takes the activation that follows it, and a last layer after that."""
    modules = list(self._modules.values())

    def is_activated(index: int) -> bool:
        return type(modules[index]) in LAYERS and index + 1 < len(modules) and bool(activation_of(modules[index + 1]))

    index = 0
    while index < len(modules):
        if is_activated(index):
            is_followed = (
                index + 2 < len(modules) and type(modules[index + 2]) in LAYERS and not is_activated(index + 2)
            )
            input = activated(modules[index + 1], modules[index], input, modules[index + 2] if is_followed else None)
            index += 3 if is_followed else 2
        else:
            input = modules[index](input)
            index += 1
    return input
