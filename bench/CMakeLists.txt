find_package(CLI11 REQUIRED)

file(GLOB bench_modules CONFIGURE_DEPENDS *.cppm)
add_executable(gemm-bench main.cpp kernels.cu)
target_sources(gemm-bench PRIVATE FILE_SET CXX_MODULES FILES ${bench_modules})
target_link_libraries(gemm-bench PRIVATE gemm::gemm CLI11::CLI11 CUDA::cudart CUDA::cublas CUDA::cublasLt)
gemm_compile_kernels(gemm-bench)

# None of these needs a GPU.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(suite Flags Explain ShapesFile Plot)
  add_test(NAME bench.${suite} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py ${suite})
  set_property(TEST bench.${suite} PROPERTY ENVIRONMENT GEMM_BENCH=$<TARGET_FILE:gemm-bench> GEMM_ARCH=${GEMM_ARCH})
  set_property(TEST bench.${suite} PROPERTY LABELS bench)
endforeach()
