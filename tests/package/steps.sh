#!/usr/bin/env bash
# The steps of the package tests. usage: steps.sh STEP ARGUMENT...
set -euo pipefail

# exports LIBRARY SOURCE_FOLDER: the library exports just what gemm.h and library.hpp declare.
step_exports() {
  diff <(nm --dynamic --defined-only --demangle "$1" | sed -E 's/^\S+ \S (gemm::detail::)?//; s/[([].*//' | sort -u) \
    <(grep -hoP '^(?!static)\w[^(/]* \K\w+(?=\()' "$2/include/gemm.h" "$2/modules/core/api/library.hpp" | sort -u)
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
  "${git[@]}" add CMakeLists.txt bench cmake examples include kernels modules runtime tests
  "${git[@]}" commit --quiet --no-verify --message=snapshot
}

# build PROJECT_FOLDER BUILD_FOLDER OPTION...
step_build() {
  rm -rf "$2"
  cmake -G Ninja -S "$1" -B "$2" "${@:3}"
  cmake --build "$2"
}

"step_$1" "${@:2}"
