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
# already follow one another in memory. With `backward`, x multiplies the weight itself, and not its transpose.
def linear(
    framework: Framework,
    x: Any,
    weight: Any,
    bias: Any,
    activation: str | None,
    residual: Any,
    precision: str | None,
    training: Training | None,
    backward: bool,
    /,
) -> Any: ...
def upload_square(size: int, elements: bytes, /) -> object: ...
def download_square(capsule: object, /) -> bytes: ...
