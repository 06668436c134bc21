"""Multiplies two bf16 matrices on the GPU, verifies the result and prints the speed. It needs no framework."""

import argparse
import random
import struct
import sys
import time

import gemm
from gemm._extension import native

NO_GPU = 77  # the exit status that test runners take as "skipped"
SAMPLES = 32
ROUNDS = 10


class Square:
    """A bf16 matrix on the GPU, with just enough of DLPack for gemm.matmul."""

    def __init__(self, size: int, elements: bytes) -> None:
        self.capsule = native.upload_square(size, elements)

    def __dlpack__(self, **_: object) -> object:
        return self.capsule


def random_elements(count: int, dice: random.Random) -> bytes:
    """Values of either sign between 0.5 and 2. The bits are random, because the GPU's clock depends on them."""
    elements = bytearray(dice.randbytes(2 * count))
    elements[1::2] = elements[1::2].translate(b"\x3f\xbf" * 128)
    return bytes(elements)


def element(matrix: bytes, index: int) -> float:
    return float(struct.unpack("<f", b"\0\0" + matrix[2 * index : 2 * index + 2])[0])


def run(size: int) -> int:
    try:
        native.upload_square(1, bytes(2))
    except RuntimeError as error:
        print(f"gemm is installed, but {error}", file=sys.stderr)
        return NO_GPU if "no GPU" in str(error) else 1
    dice = random.Random(0)
    left, right = random_elements(size * size, dice), random_elements(size * size, dice)
    a, b, d = Square(size, left), Square(size, right), Square(size, b"\xff" * len(left))
    print(gemm.explain(a, b, out=d))
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        gemm.matmul(a, b, out=d)
        seconds.append(time.perf_counter() - start)

    result = native.download_square(d.capsule)
    for _ in range(SAMPLES):
        row, column = dice.randrange(size), dice.randrange(size)
        expected = sum(element(left, row * size + i) * element(right, i * size + column) for i in range(size))
        found = element(result, row * size + column)
        if not abs(found - expected) <= 2**-8 * abs(expected) + 2**-16 * size:
            print(f"element ({row}, {column}) is {found}, but should be {expected}", file=sys.stderr)
            return 1
    print(f"{SAMPLES} sampled elements agree with the host's sums.")
    best = min(seconds)
    print(f"{best * 1e6:.0f} us from the call to its completion: {2 * size**3 / best / 1e12:.1f} TFLOP/s")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gemm", description=__doc__)
    parser.add_argument("--size", type=int, default=8192, help="M, N and K (default: %(default)s)")
    size = parser.parse_args().size
    if not 1 <= size <= 11000:  # Random.randbytes makes less than 2^31 bits at once.
        parser.error(f"--size is {size}: it must be from 1 to 11000")
    try:
        return run(size)
    except (MemoryError, RuntimeError, TypeError) as error:
        print(f"gemm: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
