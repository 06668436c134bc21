# Each example checks its own result, and exits with 77 if it needs a GPU and finds none.
add_library(gemm_example_support STATIC)
target_sources(gemm_example_support PUBLIC FILE_SET CXX_MODULES FILES support.cppm)
target_link_libraries(gemm_example_support PUBLIC gemm::gemm)

function(add_example name source)
  add_executable(gemm-example-${name} ${source})
  target_link_libraries(gemm-example-${name} PRIVATE ${ARGN})
  add_test(NAME example.${name} COMMAND gemm-example-${name})
  set_tests_properties(example.${name} PROPERTIES LABELS example SKIP_RETURN_CODE 77)
endfunction()

add_example(first-multiply first_multiply.cpp gemm::gemm)
add_example(rejected-config rejected_config.cpp gemm::gemm)
add_example(split-k split_k.cpp gemm_example_support)
add_example(experts experts.cpp gemm_example_support)
add_example(c from_c.c gemm::c CUDA::cudart)

add_example(demo demo.cpp gemm_example_support)
gemm_add_kernels(gemm-example-demo HEADER demo.hpp CONFIGS demo_config)

add_example(own-config own_config.cpp gemm_example_support)
gemm_add_kernels(gemm-example-own-config HEADER own_config.hpp CONFIGS small_tiles)

add_example(own-epilogue own_epilogue.cpp gemm_example_support)
gemm_add_kernels(gemm-example-own-epilogue HEADER own_epilogue.hpp CONFIGS scores EPILOGUE CausalAlibi)

add_example(own-gradient own_gradient.cpp gemm_example_support)
gemm_add_kernels(gemm-example-own-gradient HEADER own_gradient.hpp CONFIGS backward EPILOGUE SquaredReluGradient)

add_example(warp-multiply warp_multiply.cu gemm::c)
gemm_compile_kernels(gemm-example-warp-multiply)
