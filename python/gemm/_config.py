"""A kernel of the caller's own choosing, which the library checks, plans and compiles."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from gemm._extension import load_nvrtc, native

# The library's types that results can have, by their names in the frameworks.
DTYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c32": "complex64",
    "c64": "complex128",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "s8": "int8",
    "s32": "int32",
}


@dataclasses.dataclass(frozen=True, repr=False)
class _Fields:
    def _given(self) -> Iterator[tuple[str, Any]]:
        values = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return ((name, value) for name, value in values if value is not None)

    def _words(self, prefix: str = "") -> Iterator[str]:
        for name, value in self._given():
            if isinstance(value, _Fields):
                yield from value._words(f"{prefix}{name}.")
            else:
                yield f"{prefix}{name}={_word(prefix + name, value)}"

    def __repr__(self) -> str:
        return f"gemm.{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._given())})"


def _word(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, str) and value.isidentifier()):
        return str(value)
    if isinstance(value, tuple) and all(type(extent) is int for extent in value):
        return "x".join(map(str, value))
    raise TypeError(f"the Config's {name} is {value!r}: a field is a name, an integer, a flag or a tuple of integers")


@dataclasses.dataclass(frozen=True, repr=False)
class Operand(_Fields):
    """What a Config states of A, B or D. The type is a name such as "bf16", and the alignment is in elements."""

    type: str | None = None
    order: Literal["row_major", "column_major"] | None = None
    alignment: int | None = None


class Check(NamedTuple):
    """The first rule that a Config breaks. It is true if there is none."""

    rule: str | None
    message: str

    def __bool__(self) -> bool:
        return self.rule is None


class Plan(SimpleNamespace):
    """A Config with every decision made. Beside its fields are `loader`, `store`, `threads`, `shared` and more."""

    def __str__(self) -> str:
        return "\n".join(f"{name:<22} {_shown(value)}" for name, value in vars(self).items())


def _shown(value: object) -> str:
    if isinstance(value, Plan):
        return ", ".join(f"{name} {part}" for name, part in vars(value).items())
    return _word("", value)


def _value(word: str) -> object:
    if word[0].isdigit():
        return tuple(map(int, word.split("x"))) if "x" in word else int(word)
    return {"true": True, "false": False}.get(word, word)


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Config(_Fields):
    """The kernel to run, with the fields of C++'s gemm::Config. An enumerator is a string.

    None leaves a field to the library. In a product, the types, orders, alignments and groups are then the arrays'.
    `check`, `plan` and `compile` have no arrays, and take those of a float16 linear layer: a row-major A, a
    column-major B of A's type, and a row-major D, all aligned. A string for an operand is its type.
    """

    arch: Literal["sm75", "sm80", "sm86", "sm89", "sm90"] | None = None
    a: Operand | str | None = None
    b: Operand | str | None = None
    d: Operand | str | None = None
    accumulator: str | None = None
    math: Literal["wgmma", "mma", "wmma", "simt"] | None = None
    tile: tuple[int, ...] | None = None
    cluster: tuple[int, int] | None = None
    stages: int | None = None
    schedule: Literal["cooperative", "pingpong", "cooperative_n"] | None = None
    warp_tile: tuple[int, ...] | None = None
    instruction: tuple[int, int, int] | None = None
    fast_accumulation: bool | None = None
    groups: Literal["none", "along_m", "along_k"] | None = None
    gather: bool | None = None
    split_precision: bool | None = None
    block_scales: Literal["none", "per_block", "per_column"] | None = None
    weights: Literal["none", "int4", "mxfp4", "nvfp4", "int8", "e4m3"] | None = None

    def __post_init__(self) -> None:
        for name, value in self._given():
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))
            elif name in ("a", "b", "d") and isinstance(value, str):
                object.__setattr__(self, name, Operand(value))

    @functools.cached_property
    def words(self) -> str:
        """The Config as the C API takes it."""
        return " ".join(self._words())

    def check(self) -> Check:
        """Applies the rules, with no GPU. Raises ValueError only for a value that the field cannot hold."""
        try:
            native.plan(self.words)
        except ValueError as error:
            before, _, message = str(error).partition("invalid gemm::Config: ")
            if before:
                raise
            return Check(message.partition(":")[0], message)
        return Check(None, "ok")

    def plan(self) -> Plan:
        """Makes every decision, with no GPU. Raises ValueError unless the Config is valid."""
        plan = Plan()
        for line in native.plan(self.words).split():
            path, _, word = line.partition("=")
            owner, _, name = path.rpartition(".")
            setattr(vars(plan).setdefault(owner, Plan()) if owner else plan, name, _value(word))
        return plan

    def compile(self) -> None:
        """Compiles all the Config's kernels into the disk cache, with no GPU. A product compiles only its own."""
        load_nvrtc()
        native.compile(self.words)
