"""Checks that the kernels and their contract include no header that only a host compiler has."""

import re
import sys
from pathlib import Path

# These have counterparts in libcu++, or come with the CUDA compiler, so a run-time compiler can be given them.
ALLOWED = {"bit", "cmath", "concepts", "cstddef", "cstdint", "initializer_list", "mma.h", "type_traits", "utility"}


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    pending = [*root.glob("modules/core/contract/**/*.hpp"), root / "kernels/hopper.cuh"]
    pending += [root / "kernels/multistage.cuh", root / "kernels/reduce.cuh"]
    seen: set[Path] = set()
    faults = []
    while pending:
        path = pending.pop().resolve()
        if path in seen:
            continue
        seen.add(path)
        text = path.read_text()
        pending += [path.parent / name for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE)]
        system = re.findall(r"^#include <(.+)>", text, re.MULTILINE)
        faults += [f"{path.relative_to(root)} includes <{name}>" for name in system if name not in ALLOWED]
    print(f"{len(seen)} headers were read")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
