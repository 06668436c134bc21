#!/usr/bin/env bash
# Runs the suite `small` under each of compute-sanitizer's tools, and fails if any of them reports something.
set -euo pipefail

if (($# < 1)) || [[ ! -x $1 ]]; then
  echo "usage: $0 PATH/TO/gemm-device-tests [memcheck|racecheck|synccheck|initcheck]..." >&2
  exit 2
fi
if ! command -v compute-sanitizer >/dev/null; then
  echo "$0: compute-sanitizer is not on PATH; it comes with the CUDA Toolkit" >&2
  exit 2
fi

program=$(realpath "$1")
tools=("${@:2}")
((${#tools[@]} > 0)) || tools=(memcheck racecheck synccheck initcheck)

failed=()
for tool in "${tools[@]}"; do
  echo "== $tool"
  left_out=()
  [[ $tool != racecheck ]] || left_out=('--test-case-exclude=*one lane frees')
  GEMM_TEST_PATIENCE_S=${GEMM_TEST_PATIENCE_S:-60} compute-sanitizer --tool "$tool" --error-exitcode 1 \
    --print-limit 10 --show-backtrace device "$program" --test-suite=small --no-intro "${left_out[@]}" ||
    failed+=("$tool")
done

if ((${#failed[@]} > 0)); then
  echo "Not clean: ${failed[*]}"
  exit 1
fi
echo "Clean: ${tools[*]}"
