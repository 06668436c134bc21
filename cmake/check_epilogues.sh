#!/usr/bin/env bash
# Runs the command that compiles a CUDA file, and then fails if one of the file's epilogues cannot run on the GPU.
# gemm_compile_kernels makes this the compiler's launcher, so that the check has the build's own flags.
# usage: check_epilogues.sh NVCC [LAUNCHER...] NVCC ARGUMENT...
set -euo pipefail
nvcc=$1
shift
"$@"

flags=() architectures=()
while [[ $1 != "$nvcc" ]]; do shift; done
while shift && (($#)); do
  case $1 in
  -o) object=$2 && shift ;;
  -MT | -MF) shift ;;
  -MD | -c | -G | --device-debug | -dlto | -arch=*) ;;
  --generate-code=arch=compute_*) [[ $1 =~ compute_([0-9a-z]+) ]] && architectures+=("${BASH_REMATCH[1]}") ;;
  *) flags+=("$1") ;;
  esac
done

# The symbol of each kernel that has a user's epilogue contains this name, from modules/core/api/functor.hpp.
grep --quiet and_pass_this_type_as_EPILOGUE "$object" || exit 0

# An object that stayed would let the next build pass.
work=$(mktemp --directory)
trap '(($? == 0)) || rm -f "$object"; rm -rf "$work"' EXIT

# can_run LINE: false if a line of plain.ptx is dead, as in a branch that is only for constant evaluation. ptxas
# removes such code, and so does not count a barrier that is planted there.
can_run() {
  local probes target=sm_$architecture usage=$work/usage.$architecture.$1
  if [[ ! -e $usage ]]; then
    probes=$(grep --only-matching '\.entry \w*probe_epilogue\w*' "$work/plain.ptx" | cut -d' ' -f2 | paste -sd,)
    # Dead code may hold instructions of a later GPU, as the conversions to fp8 do.
    ((${architecture%[a-z]} >= 90)) || target=sm_90
    sed -e "$1i bar.sync 0;" -e "s/^\.target .*/.target $target/" "$work/plain.ptx" >"$work/planted.ptx"
    "$(dirname "$nvcc")/ptxas" -arch="$target" --verbose --entry "$probes" "$work/planted.ptx" \
      -o "$work/cubin" &>"$usage" || true
  fi
  grep --quiet 'used [1-9][0-9]* barriers' "$usage" || ! grep --quiet 'used 0 barriers' "$usage"
}

# report KIND PLACE...: the first place has the fault, and the others are its callers. Each is FILE:LINE:COLUMN.
report() {
  local message place
  case $1 in
  call) message="error: gemm: an epilogue runs on the GPU, but this calls a host-only function, or throws. Mark the \
function constexpr or GEMM_HOST_DEVICE" ;;
  pointer) message="error: gemm: an epilogue runs on the GPU, so it cannot call a virtual function or a pointer to a \
host function" ;;
  variable) message="error: gemm: an epilogue runs on the GPU, but this uses a variable in host memory. Copy the \
value into a member of the epilogue, or into a local constexpr variable" ;;
  esac
  for place in "${@:2}"; do
    [[ $place =~ ^(.*):([0-9]+):[0-9]+$ ]]
    echo "$place: $message"
    # A statement may go on for a few lines.
    sed -n "${BASH_REMATCH[2]},+4 { s/^/    | /p; /[;{}]/q }" "${BASH_REMATCH[1]}"
    message="note: called from here"
  done
}

for architecture in "${architectures[@]:-75}"; do
  probe=("$nvcc" "${flags[@]}" -DGEMM_PROBE_EPILOGUES -arch="compute_$architecture" --ptx -lineinfo --disable-warnings)
  "${probe[@]}" -Xcicc -O0 -o "$work/plain.ptx"
  "${probe[@]}" -o "$work/optimised.ptx"
  awk -f "$(dirname "$0")/epilogue_faults.awk" "$work/plain.ptx" "$work/optimised.ptx" >"$work/faults"
  while IFS=$'\t' read -r -a fault; do
    for line in ${fault[1]#-}; do can_run "$line" || continue 2; done
    report "${fault[0]}" "${fault[@]:2}" >&2
    exit 1
  done <"$work/faults"
done
