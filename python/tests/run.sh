#!/usr/bin/env bash
# Runs pytest for ctest. usage: GEMM_TEST_PYTHON=INTERPRETER run.sh PYTEST_ARGUMENT...
if [[ ! -x ${GEMM_TEST_PYTHON:-} ]]; then
  echo "GEMM_TEST_PYTHON must name a Python with pytest and PyTorch, which ./dev test installs"
  exit 77
fi
export CXX=${GXX:-g++} # Inductor compiles its CPU kernels with this, and the toolchain's Clang has no OpenMP.
exec "$GEMM_TEST_PYTHON" -m pytest -q -ra -p no:cacheprovider "$@"
