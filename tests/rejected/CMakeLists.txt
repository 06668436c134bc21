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
