# The suites that need no GPU. Each file is one ctest test.
set(suites block_scales chooser constant_evaluation direct edge_cases epilogue groups loads matrix no_gpu numeric
           operands overlap plan
           reference released_values residual rules tile_layout tiling training validation view weights work)
list(TRANSFORM suites APPEND .cpp OUTPUT_VARIABLE sources)
add_executable(gemm-host-tests main.cpp ${sources})
target_link_libraries(gemm-host-tests PRIVATE gemm::gemm doctest::doctest CUDA::toolkit)
# These suites take longer to optimise than to run.
target_compile_options(gemm-host-tests PRIVATE -O0)
target_compile_definitions(gemm-host-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

foreach(suite IN LISTS suites)
  add_test(NAME host.${suite} COMMAND gemm-host-tests --source-file=*/${suite}.cpp)
  set_tests_properties(host.${suite} PROPERTIES LABELS host FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()

# These load NVRTC, which AddressSanitizer would not look for on the library's search path. So their label is not host.
add_executable(gemm-compiling-tests main.cpp compiling.cpp)
target_link_libraries(gemm-compiling-tests PRIVATE gemm::gemm doctest::doctest)
target_compile_options(gemm-compiling-tests PRIVATE -O0)
add_test(NAME compiling.nvrtc COMMAND gemm-compiling-tests)
set_tests_properties(compiling.nvrtc PROPERTIES LABELS compiling)

# This is a program of its own so that CI, which tests everything else in the sm90 build, need build little for `all`.
# The other presets only declare it, for the linter.
add_executable(gemm-every-gpu-tests EXCLUDE_FROM_ALL main.cpp every_gpu.cpp)
target_link_libraries(gemm-every-gpu-tests PRIVATE gemm::gemm doctest::doctest)
target_compile_options(gemm-every-gpu-tests PRIVATE -O0)
if(GEMM_ARCH STREQUAL all)
  set_target_properties(gemm-every-gpu-tests PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME host.every_gpu COMMAND gemm-every-gpu-tests)
  set_tests_properties(host.every_gpu PROPERTIES LABELS host)
endif()
