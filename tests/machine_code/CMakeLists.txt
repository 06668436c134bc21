# What the compiler made of the kernels. None of this needs a GPU.
find_program(GEMM_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
set(inspect Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/inspect_kernels.py --cuobjdump ${GEMM_CUOBJDUMP})
if(gemm_newest_arch EQUAL 90)
  list(APPEND inspect --hopper)
endif()

add_test(NAME machine_code.library COMMAND ${inspect} --plain --max-megabytes 25 $<TARGET_FILE:gemm_runtime>)
add_test(NAME machine_code.device_tests COMMAND ${inspect} $<TARGET_FILE:gemm-device-tests>)

add_test(NAME machine_code.host_headers
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/host_headers.py ${PROJECT_SOURCE_DIR})

# The inspection must be able to fail. These kernels are compiled by a test, to keep ptxas's complaints out of the build.
add_test(NAME machine_code.compile_faulty
         COMMAND ${CMAKE_CUDA_COMPILER} -cubin -arch=sm_90a -o faulty.cubin ${CMAKE_CURRENT_SOURCE_DIR}/faulty.cu)
set_tests_properties(machine_code.compile_faulty PROPERTIES FIXTURES_SETUP faulty_kernels)
add_test(NAME machine_code.finds_faults COMMAND ${inspect} faulty.cubin)
string(JOIN "[^\n]*\n" faults
  "^compares a clamped value: [^\n]*Clamp"
  "has no TMA or cp.async loads: [^\n]*NoLoads"
  "has no wgmma: [^\n]*NoWgmma"
  "has serialised wgmma: [^\n]*Serialised"
  "uses local memory or a stack: [^\n]*Stack"
  "6 kernels")
set_tests_properties(machine_code.finds_faults PROPERTIES FIXTURES_REQUIRED faulty_kernels PASS_REGULAR_EXPRESSION ${faults})

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES LABELS machine_code)
