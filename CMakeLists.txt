cmake_minimum_required(VERSION 3.21)
set(gemm_advice "Run ./dev test or ./dev exec CMD, which install a toolchain that works.")
if(CMAKE_VERSION VERSION_LESS 3.28)
  message(FATAL_ERROR "gemm needs CMake 3.28 or later for C++ modules; this is ${CMAKE_VERSION}. ${gemm_advice}")
endif()
cmake_policy(VERSION 3.28)

set(GEMM_ARCH 90 CACHE STRING "The GPU architecture to build for: 75, 80 or 90")
if(NOT GEMM_ARCH MATCHES "^(75|80|90)$")
  message(FATAL_ERROR "GEMM_ARCH is ${GEMM_ARCH}; it must be 75, 80 or 90.")
endif()

project(gemm VERSION 1.0.0 DESCRIPTION "GPU matrix multiplication" LANGUAGES CXX)
option(GEMM_MODULE "Build the C++ module, which needs Clang; without it, only libgemm.so is built" ON)
if(SKBUILD) # pip is building the Python package
  set(GEMM_MODULE OFF)
  include(cmake/cuda_wheels.cmake)
endif()
if(GEMM_MODULE AND (NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19))
  message(FATAL_ERROR
    "gemm needs Clang 19 or later; this is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. ${gemm_advice}")
endif()
find_package(CUDAToolkit 13.0 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "gemm needs the CUDA Toolkit 13.0 or later. ${gemm_advice}")
endif()
enable_language(CUDA)

option(GEMM_DEVELOPER "Build the tests, the benchmark and the examples, with warnings as errors" ${PROJECT_IS_TOP_LEVEL})
include(cmake/kernels.cmake)
if(GEMM_DEVELOPER AND GEMM_MODULE)
  include(cmake/developer.cmake)
endif()

# libgemm.so: the built-in kernels, the launch path and the C API.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(gemm_runtime SHARED ${runtime_sources})
add_library(gemm::c ALIAS gemm_runtime)
set_target_properties(gemm_runtime PROPERTIES OUTPUT_NAME gemm EXPORT_NAME c SOVERSION ${PROJECT_VERSION_MAJOR}
                      CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF
                      GEMM_ARCH ${GEMM_ARCH} EXPORT_PROPERTIES GEMM_ARCH)
target_compile_features(gemm_runtime PRIVATE cxx_std_20)
target_compile_definitions(gemm_runtime PUBLIC GEMM_ARCH=${GEMM_ARCH})
target_include_directories(gemm_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gemm_runtime PRIVATE CUDA::cudart)
include(cmake/exports.cmake)
include(kernels/units/units.cmake)

if(SKBUILD)
  add_subdirectory(python)
endif()
if(NOT GEMM_MODULE)
  return()
endif()

# The module.
file(GLOB module_sources CONFIGURE_DEPENDS modules/*.cppm)
add_library(gemm STATIC)
add_library(gemm::gemm ALIAS gemm)
set_target_properties(gemm PROPERTIES OUTPUT_NAME gemm_module POSITION_INDEPENDENT_CODE ON)
target_sources(gemm PUBLIC FILE_SET CXX_MODULES BASE_DIRS modules FILES ${module_sources})
target_compile_features(gemm PUBLIC cxx_std_20)
target_link_libraries(gemm PUBLIC gemm_runtime)

include(cmake/install.cmake)

if(GEMM_DEVELOPER)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
  add_subdirectory(python)
endif()
