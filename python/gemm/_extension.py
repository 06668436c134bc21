"""Loads the extension, with the CUDA runtime that pip installed if there is one."""

import ctypes
import importlib.util
from pathlib import Path

__all__ = ["native"]


def _load_cuda_runtime() -> None:
    # NVIDIA's wheel may be in any folder of sys.path, so the extension's own search path cannot name it.
    nvidia = importlib.util.find_spec("nvidia")
    for folder in (nvidia and nvidia.submodule_search_locations) or ():
        runtime = Path(folder, "cu13/lib/libcudart.so.13")
        if runtime.exists():
            ctypes.CDLL(str(runtime))
            return


_load_cuda_runtime()

from gemm import _native as native  # noqa: E402
