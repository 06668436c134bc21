"""Lays several layers' parameters end to end in memory, so that one product can use them all."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.utils import dlpack

from gemm.torch._fused import is_watched
from gemm.torch._layers import Linear, is_on_device


def obstacle(layers: Sequence[Any], gated: bool) -> str | None:
    """Why these layers cannot be one product, if they cannot."""
    if any(type(layer) is not Linear or type(layer.weight) is not nn.Parameter for layer in layers):
        return "not all are plain linear layers"
    if any(is_watched(layer) for layer in layers):
        return "a hook watches one of them"
    if len({layer.bias is None for layer in layers}) > 1:
        return "only some have a bias"
    weights = [layer.weight for layer in layers]
    if len({(w.dtype, w.device, w.shape if gated else w.shape[1:]) for w in weights}) > 1:
        return "their weights differ in dtype, device or shape"
    if len({id(weight) for weight in weights}) < len(weights):
        return "they share a weight"
    if any(weight.shape[0] % 8 != 0 for weight in weights):
        return "a width is no multiple of 8, so the slices would not be aligned"
    return None


def is_stacked(parameters: Sequence[nn.Parameter]) -> bool:
    return all(one.is_contiguous() for one in parameters) and all(
        one.data_ptr() + one.nbytes == then.data_ptr() for one, then in itertools.pairwise(parameters)
    )


def parameter_groups(layers: Sequence[Any]) -> list[list[nn.Parameter]]:
    return [
        [getattr(layer, name) for layer in layers]
        for name in ("weight", "bias")
        if getattr(layers[0], name) is not None
    ]


def _stack(parameters: Sequence[nn.Parameter]) -> None:
    if not is_on_device(parameters[0]) or is_stacked(parameters):
        return
    if len({(type(one), one.dtype, one.device) for one in parameters}) > 1 or type(parameters[0]) is not nn.Parameter:
        return
    with torch.inference_mode(parameters[0].is_inference()):
        parts = torch.cat([one.detach() for one in parameters]).split([len(one) for one in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            # DLPack gives each part a storage object of its own. As plain views they would look like tied weights,
            # which checkpoint writers refuse or drop.
            parameter.data = dlpack.from_dlpack(dlpack.to_dlpack(part))


def restack(module: nn.Module) -> None:
    """Stacks the groups of layers that `accelerate` chose in this module, unless they are stacked already."""
    for names in module.__dict__.get("_gemm_stacks", ()):
        layers = [getattr(module, name, None) for name in names]
        if obstacle(layers, gated=False) is None:
            for parameters in parameter_groups(layers):
                _stack(parameters)
