"""Finds what can be fused in the syntax tree of a module's forward, and puts calls of `_fused` in its place.

The rewritten forward reaches that module as `self._gemm`. Each replacement means the same as the original whatever the
attributes hold when it runs, so what is known here decides only where a replacement is worth making.
"""

import ast
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeGuard

from gemm.torch._fused import GATE_WITH, activation_of

# Code inside these may run later, repeatedly or not at all.
_DEFERRED = (ast.IfExp, ast.BoolOp, ast.Compare, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Members(NamedTuple):
    """The attributes of a module that matter here."""

    layers: frozenset[str]
    activations: frozenset[tuple[str, str]]  # an attribute, and the library's name for what it holds


class Fusion(NamedTuple):
    layers: tuple[str, ...]
    activation: str | None


class Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef, members: Members, global_names: Mapping[str, Any]) -> None:
        self.function = function
        self.self_name = (function.args.posonlyargs + function.args.args)[0].arg
        self.members = members
        self.global_names = global_names
        self.fusions: list[Fusion] = []

    def rewrite(self) -> list[Fusion]:
        for node in list(ast.walk(self.function)):
            for field in ("body", "orelse"):
                if isinstance(block := getattr(node, field, None), list):
                    block[:] = self._join_projections(self._inline_products(block))
        self.generic_visit(self.function)
        return self.fusions

    # Recognising the parts.

    def _member(self, node: ast.AST) -> str | None:
        """NAME, for self.NAME."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == self.self_name:
            return node.attr
        return None

    def _layer(self, node: ast.AST) -> tuple[str, ast.expr] | None:
        """The layer's name and its input, for self.layer(input)."""
        if _is_unary_call(node) and not node.keywords and (name := self._member(node.func)) in self.members.layers:
            return str(name), node.args[0]
        return None

    def _global(self, node: ast.AST) -> Any:
        """What a dotted name such as F.gelu means."""
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr, None)
        return self.global_names.get(node.id) if isinstance(node, ast.Name) else None

    def _activation(self, node: ast.AST) -> str | None:
        """The library's name for it, for activation(input)."""
        if not _is_unary_call(node):
            return None
        if name := self._member(node.func):
            return None if node.keywords else dict(self.members.activations).get(name)
        match node.keywords:
            case []:
                return activation_of(self._global(node.func))
            case [ast.keyword(arg="approximate", value=ast.Constant(value=str(approximate)))]:
                return activation_of(self._global(node.func), approximate)
        return None

    def _gated_pair(self, node: ast.AST) -> tuple[ast.Call, ast.expr] | None:
        """The two factors, for activation(self.gate(x)) * self.up(x) in either order."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            for first, second in ((node.left, node.right), (node.right, node.left)):
                if isinstance(first, ast.Call) and self._activation(first) in GATE_WITH:
                    match self._layer(first.args[0]), self._layer(second):
                        case (gate, ast.Name(id=x)), (up, ast.Name(id=same)) if x == same and gate != up:
                            return first, second
        return None

    def _is_activated(self, node: ast.AST) -> bool:
        """Whether it is a layer with its activation, or a gated pair."""
        is_single = isinstance(node, ast.Call) and self._activation(node) and self._layer(node.args[0])
        return bool(is_single or self._gated_pair(node))

    def _mentions(self, name: str, within: ast.AST | None = None) -> list[ast.Name]:
        found = [node for node in ast.walk(within or self.function) if isinstance(node, ast.Name) and node.id == name]
        return sorted(found, key=lambda node: (node.lineno, node.col_offset))

    def _call(self, name: str, at: ast.AST, arguments: list[ast.expr], keywords: list[ast.keyword]) -> ast.Call:
        helper = ast.Attribute(ast.Attribute(_load(self.self_name), "_gemm", ast.Load()), name, ast.Load())
        return ast.fix_missing_locations(ast.copy_location(ast.Call(helper, arguments, keywords), at))

    # A layer and its activation.

    def _inline_products(self, block: list[ast.stmt]) -> list[ast.stmt]:
        """Turns `h = self.layer(x)` and `h = activation(h)` into one statement, if nothing else reads the first h.

        A following `h = self.other(h)` joins it in the same way.
        """
        kept: list[ast.stmt] = []
        for statement in block:
            match kept[-1:], statement:
                case (
                    [ast.Assign(targets=[ast.Name(id=name)], value=product)],
                    ast.Assign(value=ast.Call(args=[ast.Name(id=read)]) as call)
                    | ast.Return(value=ast.Call(args=[ast.Name(id=read)]) as call),
                ) if read == name and (
                    (self._layer(product) and self._activation(call))
                    or (self._is_activated(product) and self._layer(call))
                ):
                    if _target(statement) == name or len(self._mentions(name)) == 2:
                        kept.pop()
                        call.args[0] = product
            kept.append(statement)
        return kept

    def visit_Call(self, node: ast.Call) -> ast.AST:
        activation = self._activation(node)
        if activation and (layer := self._layer(node.args[0])):
            self.fusions.append(Fusion((layer[0],), activation))
            arguments = [node.func, _callee(node.args[0]), self.visit(layer[1])]
            return self._call("activated", node, arguments, node.keywords)
        if self._layer(node) and self._is_activated(node.args[0]):
            fused = self.visit(node.args[0])
            assert isinstance(fused, ast.Call)
            fused.args.append(node.func)  # as `then`
            return fused
        return self.generic_visit(node)

    # A gated pair of layers.

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not (pair := self._gated_pair(node)):
            return self.generic_visit(node)
        gating, up = pair
        gate = gating.args[0]
        assert isinstance(up, ast.Call)
        layers = tuple(str(self._member(_callee(call))) for call in (gate, up))
        self.fusions.append(Fusion(layers, GATE_WITH[self._activation(gating)]))
        return self._call("gated", node, [gating.func, _callee(gate), up.func, up.args[0]], gating.keywords)

    # Projections of one input: Q, K and V.

    def _join_projections(self, block: list[ast.stmt]) -> list[ast.stmt]:
        joined: list[ast.stmt] = []
        for x, group in itertools.groupby(block, lambda statement: self._projection(statement, block)[0]):
            statements = list(group)
            calls = [call for statement in statements if (call := self._projection(statement, block)[1])]
            layers = tuple(str(self._member(call.func)) for call in calls)
            if x and len(set(layers)) == len(layers) > 1:
                name = f"_gemm_projections_{len(self.fusions)}"
                self.fusions.append(Fusion(layers, None))
                together = self._call("projections", calls[0], [_load(x), *(call.func for call in calls)], [])
                joined.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], together), statements[0]))
                for index, (statement, call) in enumerate(zip(statements, calls, strict=True)):
                    choice = ast.parse(f"... if {name} is None else {name}[{index}]", mode="eval").body
                    assert isinstance(choice, ast.IfExp)
                    for part in ast.walk(choice):
                        ast.copy_location(part, call)
                    choice.body = copy.copy(call)
                    _Replacer(call, choice).visit(statement)
            joined += statements
        return [ast.fix_missing_locations(statement) for statement in joined]

    def _projection(self, statement: ast.stmt, block: list[ast.stmt]) -> tuple[str | None, ast.Call | None]:
        """The input's name and the call, if the statement projects an input into heads and leaves the input alone."""
        target = _target(statement)
        nodes = list(ast.walk(statement))
        calls = [node for node in nodes if isinstance(node, ast.Call) and self._layer(node)]
        if not target or len(calls) != 1 or any(isinstance(node, _DEFERRED) for node in nodes):
            return None, None
        call = calls[0]
        if not isinstance(x := call.args[0], ast.Name):
            return None, None
        sizes = [node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in ("shape", "size")]
        if any(mention is not x and mention not in sizes for mention in self._mentions(x.id, statement)):
            return None, None
        is_bare = _value(statement) is call
        splits = self._next_use_splits(target, statement, block) if is_bare else self._splits(call, statement)
        return (x.id, call) if splits else (None, None)

    def _next_use_splits(self, name: str, assignment: ast.stmt, block: list[ast.stmt]) -> bool:
        """Whether the next statement to name the variable makes heads of it, and is the last to see it as it was."""
        later = [node for node in self._mentions(name) if node.lineno > (assignment.end_lineno or 0)]
        for statement in block:
            if later and _target(statement) and later[0] in (mentions := self._mentions(name, statement)):
                reads = [node for node in mentions if isinstance(node.ctx, ast.Load)]
                is_last = _target(statement) == name or len(later) == 1
                return len(reads) == 1 and is_last and self._splits(reads[0], statement)
        return False

    def _splits(self, value: ast.AST, statement: ast.stmt) -> bool:
        """Whether the statement views the value as batch, tokens, heads and head size, and then transposes it.

        A slice of a wider product is not contiguous. Such a view works on it all the same, and code that has transposed
        a tensor no longer expects it to be contiguous.
        """
        methods = [
            (node.func.value, node.func.attr, node.args)
            for node in ast.walk(statement)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        ]
        views = any(
            owner is value and (method in ("reshape", "unflatten") or (method == "view" and self._is_heads(arguments)))
            for owner, method, arguments in methods
        )
        return views and any(
            method in ("transpose", "permute") and value in ast.walk(owner) for owner, method, _ in methods
        )

    def _is_heads(self, shape: list[ast.expr]) -> bool:
        match shape:
            case [ast.Name(id=name)] | [ast.Starred(value=ast.Name(id=name))]:
                values = [_value(statement) for statement in _assignments(self.function) if _target(statement) == name]
                return bool(values) and all(
                    isinstance(value, ast.Tuple) and len(value.elts) > 1 and self._is_heads(value.elts)
                    for value in values
                )
        stars = [isinstance(extent, ast.Starred) for extent in shape]
        return stars in ([True, False, False], [False] * 4)


class _Replacer(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self.new if node is self.old else self.generic_visit(node)


def _is_unary_call(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)


def _callee(call: ast.expr) -> ast.expr:
    assert isinstance(call, ast.Call)
    return call.func


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assignments(function: ast.FunctionDef) -> Iterator[ast.Assign]:
    return (node for node in ast.walk(function) if isinstance(node, ast.Assign))


def _target(statement: ast.stmt) -> str | None:
    """NAME, for NAME = value."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return None


def _value(statement: ast.stmt) -> ast.expr | None:
    return statement.value if isinstance(statement, ast.Assign) else None
