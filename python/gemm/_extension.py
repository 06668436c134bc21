"""Loads the extension, with the CUDA libraries that pip installed if there are any."""

import ctypes
import functools
import importlib.util
from pathlib import Path

__all__ = ["load_nvrtc", "native"]


def _load(library: str, *elsewhere: Path) -> None:
    # NVIDIA's wheel may be in any folder of sys.path, so the extension's own search path cannot name it.
    nvidia = importlib.util.find_spec("nvidia")
    wheels = [Path(folder, "cu13/lib") for folder in (nvidia and nvidia.submodule_search_locations) or ()]
    for folder in (*wheels, *elsewhere):
        if (folder / library).exists():
            ctypes.CDLL(str(folder / library))
            return


@functools.cache
def load_nvrtc() -> None:
    """The library then finds it by its name."""
    _load("libnvrtc.so.13", Path("/usr/local/cuda/lib64"))


_load("libcudart.so.13")

from gemm import _native as native  # noqa: E402
