"""Compiles one broken case of a source file, and checks that the error is the expected one and is short."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_LINES = 15
CHECK_EPILOGUES = Path(__file__).parents[2] / "cmake" / "check_epilogues.sh"


def compile_broken(database: Path, source: Path, case: str) -> subprocess.CompletedProcess[str]:
    """Uses the build's own command, so that the case differs from its twin in nothing else."""
    (entry,) = (entry for entry in json.loads(database.read_text()) if Path(entry["file"]) == source)
    command = [*shlex.split(entry["command"]), f"-DBREAK={case}"]
    with tempfile.TemporaryDirectory() as folder:
        output = command.index("-o") + 1
        twin = Path(entry["directory"]) / command[output]
        command[output] = f"{folder}/case.o"
        if source.suffix != ".cu":
            command += ["-fsyntax-only", "-Qunused-arguments"]
        elif "GEMM_KERNEL" in source.read_text():
            # Only the check of the epilogues is under test, so `true` skips the slow compile that comes before it.
            shutil.copy(twin, command[output])
            command = ["bash", str(CHECK_EPILOGUES), command[0], "true", *command]
        return subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True, check=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="the build's compile_commands.json")
    parser.add_argument("source", type=Path)
    parser.add_argument("case")
    arguments = parser.parse_args()
    ((what, expected),) = re.findall(rf"// (error|output) for {arguments.case}: (.*)", arguments.source.read_text())

    result = compile_broken(arguments.database, arguments.source, arguments.case)
    print(result.stderr)
    lines = result.stderr.splitlines()
    errors = [line for line in lines if " error: " in line]
    if result.returncode == 0:
        sys.exit("the case compiled")
    if len(errors) != 1 or not re.search(expected, errors[0] if what == "error" else result.stderr, re.DOTALL):
        sys.exit(f"expected exactly one error, and the {what} to match: {expected}")
    if len(lines) > MAX_LINES:
        sys.exit(f"the error has {len(lines)} lines, but the limit is {MAX_LINES}")


if __name__ == "__main__":
    main()
