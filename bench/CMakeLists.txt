find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

file(GLOB bench_modules CONFIGURE_DEPENDS *.cppm)
add_library(gemm_bench STATIC kernels.cu swiglu.cu)
target_sources(gemm_bench PUBLIC FILE_SET CXX_MODULES FILES ${bench_modules})
target_link_libraries(gemm_bench PUBLIC gemm::gemm CLI11::CLI11 CUDA::cudart CUDA::cublas CUDA::cublasLt Threads::Threads
                                        ${CMAKE_DL_LIBS})
gemm_compile_kernels(gemm_bench)

add_executable(gemm-bench main.cpp)
add_executable(gemm-fit-costs fit_costs.cpp)
target_link_libraries(gemm-bench PRIVATE gemm_bench)
target_link_libraries(gemm-fit-costs PRIVATE gemm_bench)

# None of these needs a GPU.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(suite Flags Output Explain ShapesFile Plot FitCosts)
  add_test(NAME bench.${suite} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py ${suite})
  set_property(TEST bench.${suite} PROPERTY ENVIRONMENT GEMM_BENCH=$<TARGET_FILE:gemm-bench> GEMM_ARCH=${gemm_newest_arch}
               GEMM_FIT_COSTS=$<TARGET_FILE:gemm-fit-costs>)
  set_property(TEST bench.${suite} PROPERTY LABELS bench)
endforeach()
