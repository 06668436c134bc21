# What the Python package's tests and ./dev wheel need. ./dev installs it beside the toolchain.
name: gemm-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10=cpu_generic* # the oldest that the package supports, and a tenth of the size of a CUDA build
  - transformers=5.17
  - jax=0.10
  - jaxlib=0.10=cpu*
  - pytest
  - pip
  - scikit-build-core
