"""Reads a binary's kernels for the faults that make them slow, and for code that ptxas is known to get wrong."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

WGMMA = re.compile(r" [HIQ]GMMA\.")
WAIT_FOR_EVERY_WGMMA = "WARPGROUP.DEPBAR.LE gsb0, 0x0"
# The commonest kernel: f16 by TMA, in whole tiles of 128x256, with the plain epilogue.
PLAIN = re.compile(r"ArchE90EtlNS_7OperandELNS_4TypeE0E.*TileELi128ELi256E.*WholeTiles.*TmaLoads.*PlainEpilogue")
MAX_PLAIN_BYTES = 24_000
# For Hopper, ptxas 13.0 folds `max(min(x, limit), 0) == limit` into one instruction, whose predicate says otherwise.
MISCOMPILED_CLAMP = re.compile(r"VIMNMX\.RELU R\w+, P\d")


def dump(cuobjdump: Path, binary: Path, *options: str) -> str:
    return subprocess.run([cuobjdump, *options, binary], stdout=subprocess.PIPE, text=True, check=True).stdout


def local_bytes_by_kernel(cuobjdump: Path, binary: Path) -> dict[str, int]:
    usage = re.findall(r"Function (\S+):\n.*STACK:(\d+).*LOCAL:(\d+)", dump(cuobjdump, binary, "-res-usage"))
    return {kernel: int(stack) + int(local) for kernel, stack, local in usage}


def code_by_kernel(cuobjdump: Path, binary: Path) -> dict[str, str]:
    _, *parts = re.split(r"Function : (\S+)", dump(cuobjdump, binary, "-sass"))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def code_bytes(code: str) -> int:
    return 16 * len(re.findall(r"^\s+/\*[0-9a-f]{4,}\*/", code, re.MULTILINE))


def hopper_faults(code: str) -> Iterator[str]:
    _, *after_each_wgmma = WGMMA.split(code)
    if not after_each_wgmma:
        yield "has no wgmma"
    elif all(WAIT_FOR_EVERY_WGMMA in following for following in after_each_wgmma):
        yield "has serialised wgmma"
    if "UTMALDG" not in code and "LDGSTS" not in code:
        yield "has no TMA or cp.async loads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--cuobjdump", type=Path, required=True)
    parser.add_argument("--hopper", action="store_true", help="the binary must hold Hopper kernels that use TMA")
    parser.add_argument("--plain", action="store_true", help="with --hopper, it must hold the plain 128x256 kernel")
    parser.add_argument("--max-megabytes", type=float, default=float("inf"))
    arguments = parser.parse_args()

    local_bytes = local_bytes_by_kernel(arguments.cuobjdump, arguments.binary)
    all_code = code_by_kernel(arguments.cuobjdump, arguments.binary)
    hopper_code = {kernel: code for kernel, code in all_code.items() if "hopper_kernel" in kernel}
    megabytes = arguments.binary.stat().st_size / 1e6
    faults = [f"uses local memory or a stack: {size} bytes in {kernel}" for kernel, size in local_bytes.items() if size]
    faults += [f"{fault}: {kernel}" for kernel, code in hopper_code.items() for fault in hopper_faults(code)]
    faults += [f"compares a clamped value: {name}" for name, code in all_code.items() if MISCOMPILED_CLAMP.search(code)]
    plain_bytes = [code_bytes(code) for kernel, code in hopper_code.items() if PLAIN.search(kernel)]
    faults += [f"the plain 128x256 kernel has {size} bytes of code" for size in plain_bytes if size >= MAX_PLAIN_BYTES]
    for fault in sorted(faults):
        print(fault)
    print(f"{len(local_bytes)} kernels, {len(hopper_code)} of them for Hopper, in {megabytes:.1f} MB", flush=True)

    if not local_bytes:
        sys.exit("the binary holds no kernel")
    if arguments.hopper and not any("UTMALDG" in code for code in hopper_code.values()):
        sys.exit("no Hopper kernel loads with TMA")
    if arguments.hopper and arguments.plain and not plain_bytes:
        sys.exit("there is no plain 128x256 kernel")
    if megabytes >= arguments.max_megabytes:
        sys.exit(f"the limit is {arguments.max_megabytes} MB")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
