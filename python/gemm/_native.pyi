from typing import Any

from gemm._call import Training
from gemm._frameworks import Framework
from gemm._groups import Groups
from gemm._own import Own
from gemm._weights import Operand

DEVICE: str

# `call` is the fields of a gemm._call.Call.
def matmul(
    framework: Framework,
    out: Any,
    workspace: Any,
    training: Training | None,
    groups: Groups | None,
    own: Own | None,
    /,
    *call: Any,
) -> Any: ...

# These two take matmul's arguments. A time is in microseconds.
def explain(*arguments: Any) -> str: ...
def time(*arguments: Any) -> float: ...
def plan(config: str, /) -> str: ...
def compile(config: str, /) -> None: ...
def count_sms(device: int, /) -> int: ...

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

# Returns the values, the scales, and whether both are those of x with its last two dimensions swapped, which keeps the
# order of a column-major x. A block has 128 rows if it is `tall`, and 128 columns if `wide`. Where blocks, as swapped,
# are one row each, the scales have a row for each block of a row, which runs along all rows and is padded to 16 bytes.
def quantize(framework: Framework, x: Any, tall: bool, wide: bool, /) -> tuple[Any, Any, bool]: ...

# The arguments are the fields of a gemm_stored_weights: its five tensors, type, format (None for plain), group_size, k
# and global_scale_divides. The result is the first four fields of an Operand.
def pack(framework: Framework, /, *stored: Any) -> tuple[Any, tuple[int, ...], int, int]: ...
def dequantize(framework: Framework, weights: Operand, dtype: Any, /) -> Any: ...
def upload_square(size: int, elements: bytes, /) -> object: ...
def download_square(capsule: object, /) -> bytes: ...
