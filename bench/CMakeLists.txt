find_package(CLI11 REQUIRED)

file(GLOB bench_modules CONFIGURE_DEPENDS *.cppm)
add_executable(gemm-bench main.cpp kernels.cu)
target_sources(gemm-bench PRIVATE FILE_SET CXX_MODULES FILES ${bench_modules})
target_link_libraries(gemm-bench PRIVATE gemm::gemm CLI11::CLI11 CUDA::cudart CUDA::cublas CUDA::cublasLt)
gemm_compile_kernels(gemm-bench)
