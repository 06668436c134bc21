"""Makes a model multiply with gemm."""

import collections
import dataclasses
import itertools
import re
import sys

import torch
from torch import nn

import gemm
from gemm.torch._fused import activation_of, is_watched
from gemm.torch._layers import DTYPES, KNOWN_TYPES, LAYERS, Linear, is_on_device
from gemm.torch._operators import PLAIN_TYPES
from gemm.torch._patterns import Fusion, Members
from gemm.torch._stacking import is_stacked, obstacle, parameter_groups, restack
from gemm.torch._subclass import NoSourceError, fused_subclass, fusions_of
from gemm.torch._transformers import IMPLEMENTATION, expert_weights, is_experts

# The library's answer for each GPU and dtype, and for whether the product is grouped.
Refusals = dict[tuple[torch.device, torch.dtype, bool], str | None]


@dataclasses.dataclass
class Report:
    """What `accelerate` did. Modules go by their names in the model. Print it for a summary."""

    replaced: list[str] = dataclasses.field(default_factory=list)
    """The layers that multiply with gemm."""
    fused: dict[str, str] = dataclasses.field(default_factory=dict)
    """The layers that are one kernel with their activation, or with each other; and what that kernel computes."""
    left: dict[str, str] = dataclasses.field(default_factory=dict)
    """The layers that were not replaced, or not fused; and why."""

    def __str__(self) -> str:
        lines = []
        for title, entries in (
            ("replaced", self.replaced),
            ("fused", [f"{name}: {what}" for name, what in self.fused.items()]),
            ("left", [f"{name}: {why}" for name, why in self.left.items()]),
        ):
            lines.append(f"{title}: {len(entries)}")
            alike = collections.defaultdict(list)
            for entry in entries:
                alike[re.sub(r"(?<![^.])\d+(?=\.)", "*", entry)].append(entry)
            lines += [f"  {key} ({len(group)} times)" if group[1:] else f"  {group[0]}" for key, group in alike.items()]
        return "\n".join(lines)


def accelerate(model: nn.Module) -> Report:
    """Makes the model's linear layers multiply with gemm, in place, and returns a report.

    Each nn.Linear, and each Conv1D of transformers, gets a subclass of its own class. Where a module's forward applies
    an activation to a layer, gates one layer with another, or projects one input into Q, K and V, those become one
    kernel. In training, an MLP's backward pass is fused too, and Q, K and V stay apart. Modules and parameters stay the
    same objects, so the state_dict, tied weights, hooks and optimisers are unaffected. Parameters may move in memory,
    so capture CUDA graphs afterwards. The experts of a model from transformers get the implementation "gemm".
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    report = Report()
    refusals: Refusals = {}
    for name, module in model.named_modules():
        if replacement := _replacement(module):
            if reason := _reason_to_leave(module, replacement, refusals):
                report.left[name] = reason
            else:
                module.__class__ = replacement
                report.replaced.append(name)
    _replace_experts(model, refusals, report)
    tensors = itertools.chain(model.parameters(), model.buffers())
    owners = collections.Counter(_storage(tensor) for tensor in tensors if _has_memory(tensor))
    for name, module in model.named_modules():
        _fuse(name, module, owners, report)
    return report


def _replacement(module: nn.Module) -> type[nn.Module] | None:
    if isinstance(module, nn.Linear):
        return Linear
    utilities = sys.modules.get("transformers.pytorch_utils")
    if utilities and isinstance(module, utilities.Conv1D):
        from gemm.torch._conv1d import Conv1D

        return Conv1D
    return None


def _reason_to_leave(layer: nn.Module, replacement: type[nn.Module], refusals: Refusals) -> str | None:
    if type(layer) not in (replacement, replacement.__base__):
        return f"its class is {type(layer).__name__}, a subclass that may behave in its own way"
    return _reason_not_to_multiply(layer, layer.weight, refusals)


def _reason_not_to_multiply(layer: nn.Module, weight: torch.Tensor, refusals: Refusals) -> str | None:
    if "forward" in vars(layer):
        return "its forward has been replaced"
    if not isinstance(weight, torch.Tensor):
        return f"its weight is a {type(weight).__name__}"
    if type(weight) not in KNOWN_TYPES or weight.layout != torch.strided:
        return f"its weight is a {type(weight).__name__} with the layout {weight.layout}"
    if weight.dtype not in DTYPES:
        return f"its weight's dtype is {weight.dtype}"
    key = weight.device, weight.dtype, weight.ndim == 3
    if key not in refusals and is_on_device(weight):
        refusals[key] = _refusal(*key)
    return refusals.get(key)


def _refusal(device: torch.device, dtype: torch.dtype, grouped: bool) -> str | None:
    """The library's message, if it was not built for this GPU or this type."""
    probe = torch.empty(8, 8, device=device, dtype=dtype)
    ends = probe.new_empty(1, dtype=torch.int32) if grouped else None
    try:
        gemm.explain(probe, probe.T[None], ends=ends)
    except (RuntimeError, TypeError) as error:
        return str(error)
    return None


def _replace_experts(model: nn.Module, refusals: Refusals, report: Report) -> None:
    """The implementation is a setting of the config, so the modules that share one all change, or none does."""
    sharing: dict[int, dict[str, nn.Module]] = collections.defaultdict(dict)
    for name, module in model.named_modules():
        if is_experts(module):
            sharing[id(module.config)][name] = module
    for modules in sharing.values():
        weights = ((module, weight) for module in modules.values() for weight in expert_weights(module))
        if reason := next(filter(None, (_reason_not_to_multiply(*pair, refusals) for pair in weights)), None):
            report.left |= dict.fromkeys(modules, reason)
        else:
            next(iter(modules.values())).config._experts_implementation = IMPLEMENTATION
            report.replaced += modules


def _has_memory(tensor: torch.Tensor) -> bool:
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and not tensor.is_meta


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _fuse(name: str, module: nn.Module, owners: collections.Counter[int], report: Report) -> None:
    attributes = vars(module) | dict(module._modules.items())
    members = Members(
        layers=frozenset(key for key, value in attributes.items() if type(value) in LAYERS),
        activations=frozenset((key, found) for key, value in attributes.items() if (found := activation_of(value))),
    )
    if not members.layers or "forward" in vars(module):
        return
    try:
        fusions = fusions_of(module, members)
    except NoSourceError:
        report.left[name] = "nothing in it is fused, because the source of its forward cannot be read"
        return
    stacks = []
    for fusion in fusions:
        label = f"{name}{'.' if name else ''}{'+'.join(fusion.layers)}"
        if reason := _reason_not_to_fuse(module, fusion, owners):
            report.left[label] = f"not fused, because {reason}"
            continue
        report.fused[label] = fusion.activation or "one product"
        if len(fusion.layers) > 1:
            stacks.append(fusion.layers)
        if not hasattr(module, "_gemm_fusions"):
            module.__class__ = fused_subclass(module.__class__, members)
    if stacks:
        module._gemm_stacks = stacks
        restack(module)


def _reason_not_to_fuse(module: nn.Module, fusion: Fusion, owners: collections.Counter[int]) -> str | None:
    layers = [getattr(module, name) for name in fusion.layers]
    if len(layers) == 1:
        return "a hook watches it" if is_watched(layers[0]) else None
    if reason := obstacle(layers, gated=fusion.activation is not None):
        return reason
    for parameters in parameter_groups(layers):
        shared = any(_has_memory(one) and owners[_storage(one)] > 1 for one in parameters)
        if shared and not is_stacked(parameters):
            return "one shares its memory with another tensor"
    return None
