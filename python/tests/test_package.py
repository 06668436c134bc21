"""The package as a whole: installing it, importing it and running it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent.parent
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run(*command, check=True, **keywords):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **keywords)
    assert not check or done.returncode == 0, done.stdout
    return done


def test_no_framework_is_imported():
    modules = run(sys.executable, "-c", "import sys, gemm; print(*sys.modules)").stdout.split()
    assert "gemm._native" in modules
    assert not {"torch", "numpy", "cupy", "jax"}.intersection(modules)


def test_running_the_package_verifies_a_product(device):
    output = run(sys.executable, "-m", "gemm", "--size", "72").stdout
    assert "agree" in output
    assert "TFLOP/s" in output


def test_running_the_package_says_that_there_is_no_gpu(real_package):
    done = run(sys.executable, "-m", "gemm", check=False, env=os.environ | NO_GPU)
    assert done.returncode == 77
    assert done.stdout.startswith("gemm is installed, but there is no GPU")


@pytest.mark.slow
def test_the_measuring_script_runs(device):
    if device == "cuda":
        pytest.skip("on a GPU, run the script itself")
    pytest.importorskip("transformers")
    script = Path(__file__).parent.parent / "bench/measure.py"
    sizes = ["--shrink", "16", "--batches", "1", "--contexts", "2", "--tokens", "2", "--rounds", "1"]
    output = run(sys.executable, script, "--sections", "error", "eager", "prefill", *sizes).stdout
    assert "model.layers.*.mlp.gate_proj+up_proj: swiglu (8 times)" in output
    assert "decode, eager, batch 1, 2 cached tokens" in output


@pytest.mark.slow
def test_the_training_script_runs(device):
    if device == "cuda":
        pytest.skip("on a GPU, run the script itself")
    pytest.importorskip("transformers")
    output = run(
        sys.executable, Path(__file__).parent.parent / "bench/train.py", "--shrink", "16", "--rounds", "1"
    ).stdout
    assert "GPT-2's MLP in a graph, against stock" in output
    assert "mean loss of steps 1 to 12" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["block_scales.py", "compiling.py host", "experts.py", "split_precision.py", "weights.py"]
)
def test_a_measuring_script_says_that_there_is_no_gpu(command):
    folder = Path(__file__).parent.parent / "bench"
    script, *arguments = command.split()
    done = run(sys.executable, folder / script, *arguments, check=False, env=os.environ | NO_GPU)
    assert done.returncode == 77, done.stdout
    assert "PyTorch finds no GPU" in done.stdout


def plain_environment():
    """That of a machine with the system's g++ alone: no conda, Clang or CUDA toolkit. pip's own settings stay."""
    kept = ("PIP_", "SSL_", "REQUESTS_", "HOME", "TMPDIR")
    settings = {key: value for key, value in os.environ.items() if key.startswith(kept) or "proxy" in key.lower()}
    return settings | NO_GPU | {"PATH": "/usr/bin:/bin"}


@pytest.mark.install
@pytest.mark.parametrize("source", ["folder", "git"])
def test_pip_installs_it_with_only_gxx(tmp_path, source):
    if not Path("/usr/bin/g++").exists():
        pytest.skip("needs the system's g++")
    # The system's g++ reads every kernel unit, but no machine code is made for them, which is most of a real install.
    requirement, quicker = ".", "CMAKE_CUDA_FLAGS=--fdevice-syntax-only"
    if source == "git":
        run(ROOT / "tests/package/steps.sh", "snapshot", ROOT, tmp_path / "gemm.git")
        requirement, quicker = f"git+file://{tmp_path}/gemm.git", "GEMM_BUILT_INS=OFF"
    python, options = tmp_path / "venv/bin/python", {"env": plain_environment(), "cwd": ROOT}
    run(sys.executable, "-m", "venv", tmp_path / "venv", **options)
    log = run(python, "-m", "pip", "install", "-v", requirement, f"-Ccmake.define.{quicker}", **options).stdout
    assert "nvidia/cu13/bin/nvcc" in log
    assert "CXX compiler identification is GNU" in log

    assert run(python, "-m", "gemm", check=False, **options).stdout.startswith("gemm is installed, but there is no GPU")
    maps = run(python, "-c", "import gemm; print(open('/proc/self/maps').read())", **options).stdout
    assert all(str(tmp_path) in line for line in maps.splitlines() if "libcudart" in line or "libgemm" in line)
    (package,) = tmp_path.glob("venv/lib/*/site-packages/gemm")
    assert {"_native.abi3.so", "_native.pyi", "py.typed", "libgemm.so.1", "torch"} <= {
        p.name for p in package.iterdir()
    }
