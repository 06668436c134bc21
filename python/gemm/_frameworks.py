"""What the extension needs from each kind of array, beyond what DLPack says about it."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from gemm._extension import native

Shape = tuple[int, ...]


class Framework:
    """Any array with DLPack. It has no current stream, so the product runs on the default one and is waited for."""

    array_type: type = object  # of every array in one call
    table: object = None  # DLPack's table of C functions, which replaces `capsule` and `stream`

    def capsule(self, array: Any) -> object:
        """Exports the array, ready for use on its `stream`."""
        if not hasattr(type(array), "__dlpack__"):
            raise TypeError(f"a {type(array).__name__} is not an array: it has no __dlpack__")
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:  # The standard prescribes this for a producer from before version 1.
            return array.__dlpack__()

    def stream(self, array: Any) -> int | None:
        return None

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        """A contiguous array on `like`'s device. `dtype` is the framework's own, its name, or None for `like`'s."""
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(f"gemm cannot make a new {type(like).__name__}: pass out, and contiguous operands")
        namespace = like.__array_namespace__()
        return namespace.empty(shape, dtype=_dtype(namespace, dtype, like), device=like.device)

    def copy(self, array: Any, shape: Shape) -> Any:
        """A contiguous copy, broadcast to `shape`."""
        result = self.empty(array, shape, None)
        self.assign(result, array)
        return result

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def is_conjugated(self, array: Any, /) -> bool:
        """Whether the array's values are the conjugates of what its memory holds."""
        return False

    def is_negated(self, array: Any, /) -> bool:
        return False

    def needs_operators(self, *arrays: Any) -> bool:
        """Whether going straight to the memory would lose something, such as a gradient."""
        return False

    def before_writing(self, out: Any) -> None:
        """Prepares for a write to the caller's array, or refuses it."""


def _dtype(namespace: Any, dtype: Any, like: Any) -> Any:
    if dtype is None:
        return like.dtype
    return getattr(namespace, dtype, dtype) if isinstance(dtype, str) else dtype


@functools.lru_cache(1024)
def _contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(max(extent, 1) for extent in shape[i + 1 :]) for i in range(len(shape)))


class Torch(Framework):
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.array_type = torch.Tensor
        self.plain_types = (torch.Tensor, torch.nn.Parameter)
        if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            raise RuntimeError(f"gemm needs PyTorch 2.10 or later, but this is {torch.__version__}")
        self.table = torch.Tensor.__dlpack_c_exchange_api__
        # The extension asks these of every array, and PyTorch's own methods answer without a Python frame.
        vars(self).update(is_conjugated=torch.Tensor.is_conj, is_negated=torch.Tensor.is_neg)
        # Inductor's allocator skips the dispatcher, and so takes a third of the time. It uses the current device.
        self.allocate = getattr(torch._C._dynamo.guards, f"_empty_strided_{native.DEVICE}", None)
        self.current_device = getattr(torch._C, f"_{native.DEVICE}_getDevice", lambda: -1)

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        # The table has an allocator too, but record_stream and torch.compile's CUDA graphs cannot track its tensors.
        if dtype is None and self.allocate and like.get_device() == self.current_device():
            return self.allocate(shape, _contiguous_strides(shape), like.dtype)
        return like.new_empty(shape, dtype=_dtype(self.torch, dtype, like))

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def needs_operators(self, *arrays: Any) -> bool:
        records = self.torch.is_grad_enabled()
        for array in arrays:
            if type(array) in self.plain_types:
                if records and array.requires_grad:
                    return True
            elif array is not None and isinstance(array, self.array_type):
                return True  # A subclass, such as a DTensor, may have no memory of its own.
        return False

    def before_writing(self, out: Any) -> None:
        if isinstance(out, self.torch.Tensor) and not out.is_inference():
            self.torch.autograd.graph.increment_version(out)


class CuPy(Framework):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.array_type = cupy.ndarray

    def capsule(self, array: Any) -> object:
        return array.__dlpack__(stream=-1)  # The product runs on CuPy's own stream, so there is nothing to wait for.

    def stream(self, array: Any) -> int | None:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, _dtype(self.cupy, dtype, like))

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            target[...] = source


class Jax(Framework):
    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def capsule(self, array: Any) -> object:
        return super().capsule(self.jax.block_until_ready(array))

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        # JAX may share one buffer between equal scalars, but reshaping makes a new one.
        result = super().empty(like, shape or (1,), dtype)
        return result if shape else result.reshape(())

    def copy(self, array: Any, shape: Shape) -> Any:
        return self.jax.numpy.broadcast_to(array, shape)

    def before_writing(self, out: Any) -> None:
        raise TypeError("JAX's arrays cannot be written to, so there can be no out or workspace")


def _find_framework(kind: type) -> Framework:
    """The adapter for arrays of this type. A framework that made an array has been imported already."""
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return Torch(torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return CuPy(cupy)
    if jax := sys.modules.get("jax"):
        if issubclass(kind, jax.core.Tracer):
            raise TypeError("gemm takes concrete JAX arrays, so it cannot be called under jit, grad or vmap")
        if issubclass(kind, jax.Array):
            return Jax(jax)
    return Framework()


framework_of: Callable[[type], Framework] = functools.cache(_find_framework)
