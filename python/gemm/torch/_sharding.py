"""DTensor's rules: the ways to divide a product over one dimension of a mesh."""

from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from gemm._call import GATED, Call
from gemm.torch._operators import LINEAR, MATMUL

# The result's placement, and that of each tensor argument.
Rule = tuple[list[Placement], list[Placement]]
# An argument's name, and for each of its dimensions what it runs along: "m", "n", "k", or a batch dimension's number.
Axes = dict[str, list[str]]


def _axes(call: Call, b_is_transposed: bool) -> tuple[list[str], Axes]:
    batch = [str(i) for i in range(max(call.a.ndim, call.b.ndim) - 2)]
    result = batch + ["m"] * (call.a.ndim > 1) + ["n"] * (call.b.ndim > 1)
    matrix = [*batch, "m", "n"]
    lines_up_with = {
        "a": [*batch, "m", "k"],
        "b": ["k"] if call.b.ndim == 1 else ["n", "k"] if b_is_transposed else [*batch, "k", "n"],
        "bias": result,
        "residual": result,
        "c": result,
        "a_scale": ["m"] if call.a_scale is not None and call.a_scale.ndim == 1 else matrix,
        "b_scale": matrix,
    }
    given = {name: getattr(call, name) for name in lines_up_with if getattr(call, name) is not None}
    return result, {name: lines_up_with[name][-spec.ndim :] if spec.ndim else [] for name, spec in given.items()}


def _rules(call: Call, b_is_transposed: bool) -> list[Rule]:
    result, axes = _axes(call, b_is_transposed)

    def divide(name: str, axis: str) -> Placement:
        """An argument is divided where it spans the axis, and replicated where it broadcasts along it."""
        if axis in axes[name] and getattr(call, name).shape[axes[name].index(axis)] != 1:
            return Shard(axes[name].index(axis))
        return Replicate()

    rules: list[Rule] = [([Replicate()], [Replicate() for _ in axes])]
    if call.has_block_scales():  # A slice could start inside a block.
        return rules
    for position, axis in enumerate(result):
        placements = [divide(name, axis) for name in axes]
        # A gate and its up column are N / 2 apart, so a slice of N would part them.
        if any(placement.is_shard() for placement in placements[:2]) and not (axis == "n" and call.activation in GATED):
            rules.append(([Shard(position)], placements))
    if call.activation is None and call.a.shape[-1] != 1:
        # Each rank sums a slice of K, and its share of the added terms.
        added = ("bias", "residual", "c")
        rules.append(([Partial()], [Partial() if name in added else divide(name, "k") for name in axes]))
    return rules


@register_sharding(MATMUL)  # type: ignore[untyped-decorator]
def _matmul(*arguments: Any) -> list[Rule]:
    return _rules(Call(*arguments), b_is_transposed=False)


@register_sharding(LINEAR)  # type: ignore[untyped-decorator]
def _linear(*arguments: Any) -> list[Rule]:
    return _rules(Call(*arguments), b_is_transposed=True)


# DTensor caches its decisions by the tensors and the integer arguments alone, unless it is told to use every argument.
# The activation is a string, and decides which rules hold.
for _operator in (MATMUL, LINEAR):
    DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[_operator] = RuntimeSchemaInfo(0, needs_pytree=True)
