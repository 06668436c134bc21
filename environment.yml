name: gemm
channels:
  - conda-forge
dependencies:
  - clangxx=22
  - clang-tools=22
  - gxx_linux-64=13
  - cmake=4
  - ninja
  - doctest
  - cli11
  - ccache
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - cuda-cuobjdump
  - cuda-nvdisasm
  - python=3.12
  - ruff
  - mypy
  - shellcheck
