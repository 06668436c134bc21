# Programs that must not compile. The build compiles cases.cpp as it stands, which is every case's twin.
add_library(gemm-rejected-twins OBJECT cases.cpp)
target_link_libraries(gemm-rejected-twins PRIVATE gemm::gemm)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cases.cpp)
file(READ cases.cpp source)
string(REGEX MATCHALL "// error for [a-z_]+" cases "${source}")
list(TRANSFORM cases REPLACE ".* " "")
foreach(case IN LISTS cases)
  add_test(NAME rejected.${case}
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/expect_error.py
                   ${CMAKE_BINARY_DIR}/compile_commands.json ${CMAKE_CURRENT_SOURCE_DIR}/cases.cpp ${case})
  set_tests_properties(rejected.${case} PROPERTIES LABELS rejected)
endforeach()

# nvcc cannot print the sentence, so it shows the rule, the value and the limit as template arguments.
target_sources(gemm-rejected-twins PRIVATE unit.cu)
gemm_compile_kernels(gemm-rejected-twins)
add_test(NAME rejected.unit
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}/include
                 -DGEMM_ARCH=${GEMM_ARCH} -DSTAGES=9 -ptx ${CMAKE_CURRENT_SOURCE_DIR}/unit.cu)
set_tests_properties(rejected.unit PROPERTIES LABELS rejected
                     PASS_REGULAR_EXPRESSION "invalid gemm::Config.*double_buffered, value=9L?, limit=2L?.*1 error detected")
