# Programs that must not compile. The build compiles each source as it stands, which is every case's twin.
add_library(gemm-rejected-twins OBJECT)
target_link_libraries(gemm-rejected-twins PRIVATE gemm::gemm)

# add_cases(<source> <prefix>): a test for each comment "// error for CASE: REGEX" or "// output for CASE: REGEX".
function(add_cases source prefix)
  target_sources(gemm-rejected-twins PRIVATE ${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX MATCHALL "// (error|output) for [a-z_]+" cases "${text}")
  list(TRANSFORM cases REPLACE ".* " "")
  foreach(case IN LISTS cases)
    add_test(NAME ${prefix}.${case}
             COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/expect_error.py
                     ${CMAKE_BINARY_DIR}/compile_commands.json ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${case})
    set_tests_properties(${prefix}.${case} PROPERTIES LABELS rejected)
  endforeach()
endfunction()

add_cases(cases.cpp rejected)
add_cases(epilogues.cu rejected.epilogue)
add_cases(concepts.cu rejected.nvcc)

# nvcc cannot print the sentence, so it shows the rule, the value and the limit as template arguments.
target_sources(gemm-rejected-twins PRIVATE unit.cu)
gemm_compile_kernels(gemm-rejected-twins)
add_test(NAME rejected.unit
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}/include
                 -DGEMM_ARCH=${gemm_newest_arch} -DSTAGES=9 -ptx ${CMAKE_CURRENT_SOURCE_DIR}/unit.cu)
set_tests_properties(rejected.unit PROPERTIES LABELS rejected
                     PASS_REGULAR_EXPRESSION "invalid gemm::Config.*double_buffered, value=9L?, limit=2L?.*1 error detected")

# nvcc refuses this one itself, once for each call in the library, and one of those errors must say what to do.
target_sources(gemm-rejected-twins PRIVATE plain_operator.cu)
add_test(NAME rejected.epilogue.plain_operator
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}/include
                 -DGEMM_ARCH=${gemm_newest_arch} -DSPECIFIER= -ptx ${CMAKE_CURRENT_SOURCE_DIR}/plain_operator.cu)
set_tests_properties(rejected.epilogue.plain_operator PROPERTIES LABELS rejected PASS_REGULAR_EXPRESSION
                     "error: [^\n]*Halve::operator[^\n]*mark_the_call_operator_constexpr_or_GEMM_HOST_DEVICE")
