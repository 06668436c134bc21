from typing import Any

from gemm._call import Training
from gemm._frameworks import Framework
from gemm._groups import Groups

DEVICE: str

# `call` is the fields of a gemm._call.Call.
def matmul(
    framework: Framework, out: Any, workspace: Any, training: Training | None, groups: Groups | None, /, *call: Any
) -> Any: ...
def explain(
    framework: Framework, out: Any, workspace: Any, training: Training | None, groups: Groups | None, /, *call: Any
) -> str: ...

# `weight` and `bias` may be tuples, which stand for their concatenations. The result is None unless the parts of each
# already follow one another in memory. A weight that is `transposed` is K x N.
def linear(
    framework: Framework,
    x: Any,
    weight: Any,
    bias: Any,
    activation: str | None,
    residual: Any,
    precision: str | None,
    training: Training | None,
    transposed: bool,
    /,
) -> Any: ...

# left.T @ right, where all dimensions but the last are rows. A 1-D left weights the rows of right, and gives their sum.
# The result is None unless both are contiguous.
def outer_products(framework: Framework, left: Any, right: Any, precision: str | None, /) -> Any: ...
def upload_square(size: int, elements: bytes, /) -> object: ...
def download_square(capsule: object, /) -> bytes: ...
