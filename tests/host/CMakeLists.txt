# The suites that need no GPU. Each file is one ctest test.
set(suites chooser constant_evaluation edge_cases epilogue loads matrix no_gpu numeric operands overlap plan
           reference released_values residual rules tile_layout tiling validation view work)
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
