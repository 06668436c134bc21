"""Makes the subclass of a module's class whose forward is fused."""

import __future__

import ast
import functools
import inspect
import itertools
import linecache
import types
from collections.abc import Callable
from typing import Any

from torch import nn

from gemm.torch import _fused
from gemm.torch._patterns import Fusion, Members, Rewriter
from gemm.torch._stacking import restack


class NoSourceError(Exception):
    """The source of a forward cannot be read, or is not what is running."""


def _find_code(tree: ast.Module, like: types.CodeType) -> types.CodeType | None:
    # The whole file is compiled, because a method's code depends on the class and the imports around it.
    flags = like.co_flags & __future__.annotations.compiler_flag
    pending: list[types.CodeType] = [compile(tree, like.co_filename, "exec", flags=flags, dont_inherit=True)]
    while pending:
        code = pending.pop()
        if (code.co_name, code.co_firstlineno) == (like.co_name, like.co_firstlineno):
            return code
        pending += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return None


def _first_line(function: ast.FunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def _rewrite(forward: Any, members: Members) -> tuple[Callable[..., Any] | None, list[Fusion]]:
    if not inspect.isfunction(forward):
        return None, []
    code = forward.__code__
    if not code.co_argcount or not members.layers.intersection(code.co_names):
        return None, []
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, forward.__globals__)))
        if _find_code(tree, code) != code:
            raise NoSourceError
    except SyntaxError as error:
        raise NoSourceError from error
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and _first_line(node) == code.co_firstlineno:
            fusions = Rewriter(node, members, forward.__globals__).rewrite()
            if fusions and (rewritten := _find_code(tree, code)):
                defaults, closure = forward.__defaults__, forward.__closure__
                function = types.FunctionType(rewritten, forward.__globals__, None, defaults, closure)
                function.__kwdefaults__ = forward.__kwdefaults__
                function.__annotations__ = forward.__annotations__
                return function, fusions
    return None, []


@functools.cache
def fused_subclass(base: Any, members: Members) -> Any:
    """None if the forward has nothing to fuse. The subclass keeps the name, by which transformers finds layers."""
    forward: Callable[..., Any] | None
    fusions: list[Fusion]
    if base.forward is nn.Sequential.forward and base.__iter__ is nn.Sequential.__iter__:
        forward, fusions = _fused.sequential_forward, []
    else:
        forward, fusions = _rewrite(base.forward, members)
    if forward is None:
        return None

    def apply(self: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        result = base._apply(self, *arguments, **keywords)
        restack(self)  # Moving or casting gave each parameter memory of its own.
        return result

    def set_state(self: nn.Module, state: dict[str, Any]) -> None:
        base.__setstate__(self, state)
        restack(self)  # So did copying or unpickling.

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return (_blank, (base, members), *base.__reduce_ex__(self, protocol)[2:])

    namespace = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__doc__": base.__doc__}
    namespace |= {"forward": forward, "_apply": apply, "__setstate__": set_state, "__reduce_ex__": reduce}
    namespace |= {"_gemm": _fused, "_gemm_fusions": tuple(fusions)}
    return types.new_class(base.__name__, (base,), exec_body=lambda body: body.update(namespace))


def _blank(base: Any, members: Members) -> nn.Module:
    """An object for pickle to fill in."""
    try:
        return base.__new__(fused_subclass(base, members) or base)
    except NoSourceError:
        return base.__new__(base)


def fusions_of(module: nn.Module, members: Members) -> list[Fusion]:
    """What the module's class fuses, or would fuse."""
    if type(module).forward in (nn.Sequential.forward, _fused.sequential_forward):
        activations = dict(members.activations)
        pairs = itertools.pairwise(module._modules)
        return [
            Fusion((one,), activations[then]) for one, then in pairs if one in members.layers and then in activations
        ]
    if hasattr(module, "_gemm_fusions"):
        return list(module._gemm_fusions)
    subclass = fused_subclass(module.__class__, members)
    return list(subclass._gemm_fusions) if subclass else []
