# The library's own kernel units.
option(GEMM_BUILT_INS "Compile the kernels that gemm::matmul picks from; gemm::run does not need them" ON)
target_compile_definitions(gemm_runtime PRIVATE $<$<COMPILE_LANGUAGE:CXX>:GEMM_BUILT_INS=$<BOOL:${GEMM_BUILT_INS}>>)
target_sources(gemm_runtime PRIVATE ${CMAKE_CURRENT_LIST_DIR}/repack.cu)
if(GEMM_BUILT_INS)
  foreach(unit RANGE 13) # as many as built_in_units
    set(source ${PROJECT_BINARY_DIR}/built_ins/unit_${unit}.cu)
    file(CONFIGURE OUTPUT ${source} @ONLY CONTENT
         "#include <built_ins.cuh>\ntemplate struct gemm::detail::BuiltInUnit<@unit@>;\n")
    target_sources(gemm_runtime PRIVATE ${source})
  endforeach()
  target_include_directories(gemm_runtime PRIVATE ${CMAKE_CURRENT_LIST_DIR})
endif()
gemm_compile_kernels(gemm_runtime)
