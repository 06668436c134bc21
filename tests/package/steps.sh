#!/usr/bin/env bash
# The steps of the package tests. usage: steps.sh STEP ARGUMENT...
set -euo pipefail

# exports LIBRARY SOURCE_FOLDER: the library exports just what gemm.h and library.hpp declare.
step_exports() {
  diff <(nm --dynamic --defined-only --demangle "$1" | grep -v ' A GEMM_CXX_' |
    sed -E 's/^\S+ \S (gemm::detail::)?//; s/[([].*//' | sort -u) \
    <(grep -hoP '^(?!static)\w[^(/]* \K\w+(?=\()' "$2/include/gemm.h" "$2/modules/core/api/library.hpp" | sort -u)
}

# released LIBRARY LIST: a released C program finds every symbol, and a released C++ program none.
step_released() {
  local exported
  exported=$(nm --dynamic --defined-only --format=just-symbols "$1")
  diff <(grep '^gemm_' "$2" | sort) \
    <(cut -d@ -f1 <<<"$exported" | grep --line-regexp --fixed-strings --file="$2" | sort)
  # Only the C++ symbols have a version, and they all do.
  diff <(grep '@' <<<"$exported") <(grep '^_Z' <<<"$exported")
}

# stale PROGRAM LIBRARY SOURCE_FOLDER SCRATCH_FOLDER: a program does not start with a library from other headers.
step_stale() {
  rm -rf "$4"
  mkdir -p "$4/modules"
  cp -r "$3/cmake" "$3/kernels" "$4"
  cp -r "$3/modules/core" "$4/modules"
  local same other
  same=$(version_of "$4")
  echo "struct Added {};" >>"$4/modules/core/contract/kernel.hpp"
  other=$(version_of "$4")
  grep --quiet "$same" "$2"
  sed "s/$same/$other/g" "$2" >"$4/libgemm.so.1"
  "$1"
  (! LD_PRELOAD=$4/libgemm.so.1 "$1") 2>"$4/error"
  grep "version .$same' not found" "$4/error"
}

# version_of SOURCE_FOLDER: the version that the C++ symbols get from these sources.
version_of() {
  cmake -DOUTPUT="$1/exports.map" -P "$1/cmake/exports.cmake"
  grep --only-matching 'GEMM_CXX_\w*' "$1/exports.map"
}

# install BUILD_FOLDER PREFIX: installs somewhere else, and moves the result to the prefix.
step_install() {
  rm -rf "$2" "$2-before-moving"
  cmake --install "$1" --prefix "$2-before-moving"
  mv "$2-before-moving" "$2"
  if grep -r --include='*.cmake' --fixed-strings "$1" "$2"; then
    echo "the package names the build folder" >&2
    return 1
  fi
}

# archive BUILD_FOLDER PREFIX: CPack's archive holds the files that were installed.
step_archive() {
  rm -rf "$2-archive"
  cpack --config "$1/CPackConfig.cmake" -B "$2-archive"
  diff <(tar -tf "$2-archive"/gemm-*.tar.gz | grep -v '/$' | cut -d/ -f2- | sort) \
    <(find "$2" -not -type d -printf '%P\n' | sort)
}

# snapshot SOURCE_FOLDER REPOSITORY: a git repository of the sources as they are now, committed or not.
step_snapshot() {
  rm -rf "$2"
  git init --quiet --bare --initial-branch=main "$2"
  local git=(git -C "$1" --git-dir="$2" --work-tree=. -c user.name=test -c user.email=test -c commit.gpgsign=false)
  "${git[@]}" add .gitignore CMakeLists.txt README.md pyproject.toml bench cmake examples include kernels modules python \
    runtime tests
  "${git[@]}" commit --quiet --no-verify --message=snapshot
}

# build PROJECT_FOLDER BUILD_FOLDER OPTION...
step_build() {
  rm -rf "$2"
  cmake -G Ninja -S "$1" -B "$2" "${@:3}"
  cmake --build "$2"
}

# fails BUILD_FOLDER TARGET REGEX: the target does not build, at a second try either, and the output matches.
step_fails() {
  local output
  for _ in 1 2; do
    output=$(! cmake --build "$1" --target "$2" 2>&1)
    echo "$output"
    grep --quiet --null-data --extended-regexp "$3" <<<"$output"
  done
}

"step_$1" "${@:2}"
