"""Tests that multiply run where the imported package does: on a GPU, or on the host if it is the stand-in."""

import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the GPU's memory.
# These caches would keep a gradient's formula after it has changed.
os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = os.environ["TORCHINDUCTOR_FX_GRAPH_CACHE"] = "0"


def pytest_configure(config):
    config.addinivalue_line("markers", "install: builds the package with pip, which needs the sources and an index")
    config.addinivalue_line("markers", "slow: starts Inductor, transformers or other processes")


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="session")
def device():
    import torch

    from gemm._extension import native

    if native.DEVICE == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return native.DEVICE


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs a GPU")
    return device


@pytest.fixture
def real_package():
    from gemm._extension import native

    if native.DEVICE != "cuda":
        pytest.skip("is about the real package, not the stand-in")


@pytest.fixture
def products(monkeypatch):
    """The activation of each product that the extension computes for `linear`, in order."""
    from gemm._extension import native

    seen, original = [], native.linear

    def linear(*arguments):
        result = original(*arguments)
        if result is not None:
            seen.append(arguments[4])
        return result

    monkeypatch.setattr(native, "linear", linear)
    return seen
