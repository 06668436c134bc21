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
from gemm.torch._layers import LAYERS, Linear, takes, takes_directly
from gemm.torch._operators import (
    DISPATCHER,
    MLP,
    NOBODY,
    STACKED_LINEAR,
    WHOLE_TYPES,
    is_unobserved,
    needs_gradient,
    observer,
    run_if_stacked,
    run_linear,
)
from gemm.torch._training import Form, can_record, record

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


def _parameters(*layers: Any) -> tuple[list[Tensor], list[Tensor]]:
    """The layers' weights and biases; or no weights, unless the layers can be one product."""
    weights, biases = [], []
    for layer in layers:
        is_known = type(layer) is Linear or (len(layers) == 1 and type(layer) in LAYERS)
        if not is_known or is_watched(layer):
            return [], []
        parameters = layer._parameters  # This is several times faster than Module.__getattr__.
        if "weight" not in parameters or "bias" not in parameters:
            return [], []
        weights.append(parameters["weight"])
        if parameters["bias"] is not None:
            biases.append(parameters["bias"])
    return (weights, biases) if len(biases) in (0, len(weights)) else ([], [])


def _directly(
    x: Tensor, weights: list[Tensor], biases: list[Tensor], transposed: bool, activation: str | None, then: Any
) -> Tensor | None:
    """The whole pattern, in the usual case that it needs no dispatcher."""
    seen_by = observer(x, *weights, *biases)
    if seen_by == DISPATCHER or not takes_directly(x, weights[0]) or x.is_complex():
        return None
    if seen_by == NOBODY:
        if len(weights) == 1:
            return _followed(
                run_linear(x, weights[0], biases[0] if biases else None, activation, None, transposed), then
            )
        hidden = run_if_stacked(x, weights, biases, activation)
        return None if hidden is None else _followed(hidden, then)
    w2, b2 = _parameters(then)
    if not activation or not w2 or observer(*w2, *b2) == DISPATCHER or not can_record(x, weights + w2, biases + b2):
        return None
    if not all(takes_directly(x, weight) for weight in weights[1:] + w2):
        return None
    form = Form(activation, len(weights), True, transposed, then._gemm_transposed)
    return record(form, x, weights, biases, None, (w2[0], b2[0] if b2 else None))


def _stacked(x: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str | None) -> Tensor | None:
    """The operator for all the weights, unless autograd is recording, or separate products would be as quick."""
    for weight in weights:
        # Autocast's copies of the weights would not follow one another in memory.
        if not can_fuse(x, weight) or (torch.is_autocast_enabled(x.device.type) and weight.itemsize > 2):
            return None
    # torch.jit.trace checks its record by tracing again with no gradients, so both must take the same way.
    if needs_gradient(x, *weights, *biases) or torch.jit.is_tracing():
        return None
    return STACKED_LINEAR(x, weights, biases, activation)


def _by_rows(layer: Any) -> Tensor:
    """The weight as N x K."""
    return layer.weight.t() if layer._gemm_transposed else layer.weight


def _recorded(
    x: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str | None, then: Any
) -> Tensor | None:
    """The operator that makes the layers and the one after them one step of autograd, if it is recording."""
    if type(x) not in WHOLE_TYPES or not needs_gradient(x, *weights, *biases):
        return None
    if type(then) not in LAYERS or is_watched(then) or torch.jit.is_tracing():
        return None
    last = _by_rows(then)
    if not all(can_fuse(x, weight) for weight in (*weights, last)):
        return None
    return MLP(x, weights, biases, activation, last, then.bias)


def _followed(hidden: Tensor, then: Any) -> Tensor:
    return hidden if then is None else then(hidden)


def activated(function: Any, layer: Any, x: Tensor, then: Any = None, **keywords: str) -> Tensor:
    """then(function(layer(x), **keywords))"""
    activation = activation_of(function, **keywords)
    weights, biases = _parameters(layer)
    if activation and weights and not is_watched(function):
        result = _directly(x, weights, biases, layer._gemm_transposed, activation, then)
        if result is not None:
            return result
        weight = _by_rows(layer)
        if can_fuse(x, weight):
            result = _recorded(x, [weight], biases, activation, then)
            return _followed(linear(x, weight, layer.bias, activation), then) if result is None else result
    return _followed(function(layer(x), **keywords), then)


def gated(function: Any, gate: Any, up: Any, x: Tensor, then: Any = None, **keywords: str) -> Tensor:
    """then(function(gate(x), **keywords) * up(x))"""
    activation = GATE_WITH.get(activation_of(function, **keywords))
    weights, biases = _parameters(gate, up)
    if activation and weights and weights[0].shape == weights[1].shape and not is_watched(function):
        result = _directly(x, weights, biases, False, activation, then)
        if result is not None:
            return result
        result = None if is_unobserved(x, *weights, *biases) else _stacked(x, weights, biases, activation)
        if result is not None:
            return _followed(result, then)
        result = _recorded(x, weights, biases, activation, then)
        if result is not None:
            return result
    return _followed(activated(function, gate, x, **keywords) * up(x), then)


def projections(x: Tensor, *layers: Any) -> tuple[Tensor, ...] | None:
    """Each layer(x), as slices of one product's columns. None leaves the calls to the forward."""
    weights, biases = _parameters(*layers)
    if not weights:
        return None
    seen_by = observer(x, *weights, *biases)
    if seen_by == NOBODY and takes_directly(x, weights[0]):
        result = run_if_stacked(x, weights, biases, None)
    else:
        result = _stacked(x, weights, biases, None) if seen_by == DISPATCHER else None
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
