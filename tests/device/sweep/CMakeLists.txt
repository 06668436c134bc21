set(GEMM_SWEEP_COUNT 200 CACHE STRING "How many Configs gemm-sweep draws")
set(GEMM_SWEEP_SEED 1 CACHE STRING "The seed from which gemm-sweep draws its Configs")
if(NOT GEMM_SWEEP_COUNT MATCHES "^[1-9][0-9]*$" OR NOT GEMM_SWEEP_SEED MATCHES "^[0-9]+$")
  message(FATAL_ERROR "GEMM_SWEEP_COUNT is '${GEMM_SWEEP_COUNT}' and GEMM_SWEEP_SEED is '${GEMM_SWEEP_SEED}'; "
                      "both must be whole numbers, and the count at least 1.")
endif()

add_executable(gemm-sweep-generate generate.cpp)
target_link_libraries(gemm-sweep-generate PRIVATE gemm_harness)

# The copy keeps the header's date, and so the compiled kernels, when the generator is only linked again.
set(header ${CMAKE_CURRENT_BINARY_DIR}/swept.hpp)
add_custom_command(OUTPUT ${header}
                   COMMAND gemm-sweep-generate ${GEMM_SWEEP_SEED} ${GEMM_SWEEP_COUNT} ${header}.new
                   COMMAND ${CMAKE_COMMAND} -E copy_if_different ${header}.new ${header}
                   DEPENDS gemm-sweep-generate)

add_executable(gemm-sweep sweep.cpp ../harness/main.cpp ${header})
target_include_directories(gemm-sweep PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gemm-sweep PRIVATE gemm_harness)
set_target_properties(gemm-sweep PROPERTIES COMPILE_WARNING_AS_ERROR OFF) # a Config that spills is still tested
add_tables(gemm-sweep ${header} swept:${GEMM_SWEEP_COUNT}:${gemm_newest_arch})
add_device_test(gemm-sweep sweep)
