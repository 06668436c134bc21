# An outside project that imports the module. It names neither CUDA, a C++ standard nor a flag.
cmake_minimum_required(VERSION 3.28)
project(user LANGUAGES CXX)

if(GEMM_URL)
  include(FetchContent)
  FetchContent_Declare(gemm GIT_REPOSITORY ${GEMM_URL} GIT_TAG main)
  FetchContent_MakeAvailable(gemm)
  get_directory_property(targets DIRECTORY ${gemm_SOURCE_DIR} BUILDSYSTEM_TARGETS)
  get_directory_property(folders DIRECTORY ${gemm_SOURCE_DIR} SUBDIRECTORIES)
  if(folders OR NOT targets STREQUAL "gemm_runtime;gemm_exports;gemm")
    message(FATAL_ERROR "Fetching gemm brought more than the library: ${targets} ${folders}")
  endif()
else()
  find_package(gemm 1.0 REQUIRED)
endif()

add_executable(user user.cpp by_hand.cu)
target_link_libraries(user PRIVATE gemm::gemm)
gemm_add_kernels(user HEADER kernels.hpp CONFIGS small)

# A program in another dialect needs the module compiled in that dialect.
add_executable(newer newer.cpp)
target_link_libraries(newer PRIVATE gemm::gemm)
set_target_properties(newer PROPERTIES CXX_STANDARD 23 CXX_EXTENSIONS OFF)

add_executable(forgetful EXCLUDE_FROM_ALL user.cpp)
target_link_libraries(forgetful PRIVATE gemm::gemm)

add_library(host_only OBJECT EXCLUDE_FROM_ALL)
target_link_libraries(host_only PRIVATE gemm::gemm)
gemm_add_kernels(host_only HEADER host_only.hpp CONFIGS small EPILOGUE SoftCap)
