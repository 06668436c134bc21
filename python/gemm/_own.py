"""What makes a product compile a kernel of its own: a Config, or an epilogue as text."""

import numbers
from typing import Any, NamedTuple

from gemm._call import Call
from gemm._config import DTYPES, Config, Operand
from gemm._extension import load_nvrtc
from gemm._frameworks import Framework


class Epilogue:
    """C++ that turns each result into the one that is stored, with the numbers and arrays that it names.

        gemm.Epilogue("cap * tanh(value / cap)", cap=30.0)
        gemm.Epilogue("keep && at.column <= at.row ? value : -INFINITY", keep=mask)

    The source is an expression in `value`, `at.row`, `at.column`, `at.batch` and the names; or statements that return
    one; or a functor's struct, whose members are the names. An array broadcasts to the result, and its name stands for
    its element there. New values for the names compile nothing.
    """

    def __init__(self, source: str, /, **arguments: Any) -> None:
        self.source = source
        self.arguments = {name: _argument(name, value) for name, value in arguments.items()}

    def __repr__(self) -> str:
        return f"gemm.Epilogue({self.source!r}{''.join(f', {name}=...' for name in self.arguments)})"


def _argument(name: str, value: Any) -> Any:
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} is a {type(value).__name__}: it must be a real number or an array")
    return value


class Own(NamedTuple):
    """In the order that the extension takes them."""

    config: str | None
    source: str | None
    arguments: tuple[tuple[str, Any], ...]


def own_call(
    framework: Framework, call: Call, out: Any, config: Config | None, epilogue: Epilogue | str | None, *others: Any
) -> tuple[Own, Call]:
    """The extension's arguments. A new result gets the Config's type. `others` are the call's other arrays."""
    if config is not None and not isinstance(config, Config):
        raise TypeError(f"config is a {type(config).__name__}, not a gemm.Config")
    if isinstance(epilogue, str):
        epilogue = Epilogue(epilogue)
    if epilogue is not None and not isinstance(epilogue, Epilogue):
        raise TypeError(f"epilogue is a {type(epilogue).__name__}: it must be a string of C++ or a gemm.Epilogue")
    arguments = epilogue.arguments if epilogue else {}
    if framework.needs_operators(out, *call.arrays(), *others, *arguments.values()):
        raise TypeError(
            "config and epilogue cannot be used with tensors that need gradients, or with tensor subclasses: "
            "detach them, or use torch.no_grad()"
        )
    if config or epilogue:
        load_nvrtc()
    if config and isinstance(config.d, Operand) and out is None and call.out_dtype is None:
        call = call._replace(out_dtype=DTYPES.get(config.d.type or ""))
    return Own(config.words if config else None, epilogue.source if epilogue else None, (*arguments.items(),)), call
