"""experts_implementation="gemm" for transformers, which this module does not import."""

import importlib.abc
import importlib.machinery
import sys
from typing import Any

from torch import Tensor, nn

from gemm.torch._experts import experts
from gemm.torch._fused import GATE_WITH, activation_of, can_fuse, is_watched

IMPLEMENTATION = "gemm"
_REGISTRY = "transformers.integrations.moe"


def is_experts(module: Any) -> bool:
    """Whether the module's config chooses its forward from the functions that `_forward` is one of."""
    return _REGISTRY in sys.modules and all(
        hasattr(module, name) for name in ("config", "has_gate", "has_bias", "is_transposed", "_apply_gate")
    )


def expert_weights(module: Any) -> tuple[Any, Any]:
    return getattr(module, _first_name(module), None), getattr(module, "down_proj", None)


def _first_name(module: Any) -> str:
    return "gate_up_proj" if module.has_gate else "up_proj"


def _activation(module: Any) -> tuple[Any, bool]:
    """The library's name for it, or else the module's own function; and whether the gates are interleaved."""
    function = getattr(module, "act_fn", None)
    name = None if is_watched(function) else activation_of(function)
    if not module.has_gate:
        return name or function, False
    gating = getattr(module._apply_gate, "__func__", None)
    source = gating and (gating.__module__, gating.__name__)
    if source == (_REGISTRY, "_default_apply_gate") and name in GATE_WITH:
        return GATE_WITH[name], not module.is_concatenated
    if source == ("transformers.models.gpt_oss.modeling_gpt_oss", "_apply_gate") and (module.alpha, module.limit) == (
        1.702,
        7,
    ):
        return "clamped_swiglu", True
    return module._apply_gate, False


def _forward(module: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    w1, w2 = expert_weights(module)
    if not (can_fuse(hidden_states, w1) and can_fuse(hidden_states, w2)):
        return sys.modules[_REGISTRY].grouped_mm_experts_forward(module, hidden_states, top_k_index, top_k_weights)
    activation, interleaved_gates = _activation(module)
    return experts(
        hidden_states,
        top_k_index,
        top_k_weights,
        w1.mT if module.is_transposed else w1,
        w2.mT if module.is_transposed else w2,
        b1=getattr(module, f"{_first_name(module)}_bias") if module.has_bias else None,
        b2=module.down_proj_bias if module.has_bias else None,
        activation=activation,
        interleaved_gates=interleaved_gates,
        norm=module._apply_post_expert_norm if getattr(module, "has_post_expert_norm", False) else None,
    ).to(hidden_states.dtype)


def _register(registry: Any) -> None:
    if hasattr(registry, "ALL_EXPERTS_FUNCTIONS"):
        registry.ALL_EXPERTS_FUNCTIONS.register(IMPLEMENTATION, _forward)


class _OnImport(importlib.abc.MetaPathFinder):
    """Registers when the program imports transformers, which takes seconds and which many programs never do."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _REGISTRY else None
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _RegisteringLoader(spec.loader.name, spec.loader.path)
        return spec


class _RegisteringLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        _register(module)


if _REGISTRY in sys.modules:
    _register(sys.modules[_REGISTRY])
else:
    sys.meta_path.insert(0, _OnImport())
