# The toolchain that ./dev installs. nvcc takes g++ as its host compiler, and Clang compiles the rest.
name: gemm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22
  - clang-tools=22
  - gxx_linux-64=13
  - cmake=4
  - ninja=1
  - doctest=2
  - cli11=2
  - ccache=4
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc
  - cuda-nvtx-dev
  - libcublas-dev
  - libcurand-dev # Clang's CUDA mode includes one of its headers, and clang-tidy uses that mode
  - cuda-cuobjdump
  - cuda-nvdisasm
  - python=3.12
  - ruff=0.16
  - mypy=1
  - shellcheck=0.11
