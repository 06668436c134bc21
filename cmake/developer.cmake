# Settings for working on gemm itself. None of them reaches a project that uses it.
enable_language(C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic>")

# bin/ and lib/ can be copied together to a GPU host, which is how ./dev bundle works.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_BUILD_RPATH /usr/local/cuda/lib64)

# Only for CUDA, because ccache does not see a change in an imported module. With relative paths, presets and
# clones share their kernels. Depend mode hashes every header; nvcc -E would show only the device's side.
find_program(GEMM_CCACHE ccache)
if(GEMM_CCACHE)
  set(CMAKE_CUDA_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 ${GEMM_CCACHE})
endif()

# nvcc's flags stay as they are, so that the kernels come from the cache.
option(GEMM_SANITIZE "Compile host code with AddressSanitizer and UBSan" OFF)
if(GEMM_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers};-O1;-g1;-fno-omit-frame-pointer>")
  add_link_options("$<$<LINK_LANGUAGE:C,CXX>:${sanitizers}>")
endif()
