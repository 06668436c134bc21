# The tests that need a GPU. docs/testing.md says how to run them.
find_package(doctest REQUIRED)
find_package(Threads REQUIRED)

# add_tables(<target> <header> <table>:<length>:<arch>[:<functor>]...)
# Compiles arrays of Configs from the header, ten kernels to a unit. Tables above the build's arch are left out.
function(add_tables target header)
  cmake_path(ABSOLUTE_PATH header)
  cmake_path(GET header STEM stem)
  set(kernels "")
  foreach(entry IN LISTS ARGN)
    string(REPLACE ":" ";" fields ${entry})
    list(POP_FRONT fields table length arch functor)
    if(arch LESS_EQUAL gemm_newest_arch)
      math(EXPR last "${length} - 1")
      list(TRANSFORM functor PREPEND ", harness::")
      foreach(index RANGE ${last})
        list(APPEND kernels "configs::${table}[${index}]${functor}")
      endforeach()
    endif()
  endforeach()
  list(LENGTH kernels count)
  math(EXPR last "${count} - 1")
  foreach(first RANGE 0 ${last} 10)
    list(SUBLIST kernels ${first} 10 part)
    list(JOIN part ");\nGEMM_KERNEL(" lines)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/units/${stem}_${first}.cu)
    file(CONFIGURE OUTPUT ${unit} @ONLY CONTENT
         "#include <gemm/kernel.cuh>\n#include \"@header@\"\nGEMM_KERNEL(@lines@);\n")
    target_sources(${target} PRIVATE ${unit})
  endforeach()
  gemm_compile_kernels(${target})
endfunction()

function(add_device_test program suite)
  add_test(NAME device-${suite} COMMAND ${program} --test-suite=${suite})
  # Some suites fill the GPU's memory, so no other test may use it meanwhile.
  set_tests_properties(device-${suite} PROPERTIES LABELS device SKIP_RETURN_CODE 77 RUN_SERIAL ON TIMEOUT 600)
endfunction()

add_library(gemm_harness STATIC
            harness/describe.cpp harness/machine.cpp harness/oracle.cpp harness/routes.cpp harness/runner.cpp
            harness/quantize.cpp harness/tensor.cpp harness/tolerance.cpp harness/trial.cpp harness/weights.cpp)
target_sources(gemm_harness PUBLIC FILE_SET CXX_MODULES FILES
               harness/cases.cppm harness/dice.cppm harness/graph.cppm harness/groups.cppm harness/harness.cppm
               harness/machine.cppm harness/tensor.cppm harness/trial.cppm)
target_link_libraries(gemm_harness PUBLIC gemm::gemm CUDA::cudart doctest::doctest Threads::Threads)

add_library(gemm_test_kernels OBJECT gpu_helpers.cu)
target_link_libraries(gemm_test_kernels PRIVATE gemm::c)
add_tables(gemm_test_kernels configs/required.hpp
           required_tma:19:90 required_cp_async:3:90 required_simt:5:75 half_simt:4:75)
add_tables(gemm_test_kernels configs/typical.hpp
           typical_sm90:3:90 typical_sm80:1:80 typical_sm75:3:75
           typical_sm90:3:90:MaskedSum typical_sm80:1:80:MaskedSum typical_sm75:3:75:MaskedSum)
add_tables(gemm_test_kernels configs/policies.hpp
           hopper_layouts:8:90 hopper_odd_tiles:4:90 pingpong_clusters:2:90
           mma_sm80:5:80 mma_sm75:4:75 wmma_sm80:2:80 wmma_sm75:5:75)
add_tables(gemm_test_kernels configs/formats.hpp
           formats_tma:7:90 formats_cp_async:1:90 formats_split:2:90 formats_sm89:1:80 formats_sm80:7:80
           formats_sm75:3:75 formats_simt:7:75)
add_tables(gemm_test_kernels configs/groups.hpp
           grouped_sm90:5:90 grouped_sm80:1:80 grouped_sm75:1:75 grouped_with_functor:1:90:MaskedSum)
add_tables(gemm_test_kernels configs/block_scales.hpp
           block_scaled_sm90:3:90 block_scaled_sm89:1:80 block_scaled_sm75:1:75
           block_scaled_with_functor:1:90:MaskedSum)
add_tables(gemm_test_kernels configs/weights.hpp packed_sm90:2:90 packed_with_functor:1:90:MaskedSum)

# Machine code for an embedded GPU only, and no PTX.
add_library(gemm_foreign_kernel OBJECT)
target_link_libraries(gemm_foreign_kernel PRIVATE gemm::c)
add_tables(gemm_foreign_kernel configs/foreign.hpp foreign:1:75)
set_target_properties(gemm_foreign_kernel PROPERTIES CUDA_ARCHITECTURES 110-real)

file(GLOB suite_sources CONFIGURE_DEPENDS suites/*.cpp)
add_executable(gemm-device-tests harness/main.cpp catalog.cpp c_routes.cpp ${suite_sources})
target_sources(gemm-device-tests PRIVATE FILE_SET CXX_MODULES FILES catalog.cppm)
target_link_libraries(gemm-device-tests PRIVATE gemm_harness gemm_test_kernels gemm_foreign_kernel)
set_target_properties(gemm-device-tests PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
# The suites only make lists of cases, so optimising them would buy nothing for its time.
# They call oracle, never gemm::reference: the linker would keep their unoptimised copy of it for every test.
set_source_files_properties(harness/main.cpp catalog.cpp c_routes.cpp ${suite_sources} PROPERTIES COMPILE_OPTIONS -O0)

foreach(suite required simt-half wmma split-k policies built-ins formats epilogue edge options random small harness
              scratch green training groups direct wide block-scales weights)
  add_device_test(gemm-device-tests ${suite})
endforeach()

# The harness's judgement of planted results, which needs no GPU.
add_executable(gemm-tolerance-tests planted_results.cpp)
target_link_libraries(gemm-tolerance-tests PRIVATE gemm_harness)
add_test(NAME harness.planted_results COMMAND gemm-tolerance-tests)
set_tests_properties(harness.planted_results PROPERTIES LABELS harness)

# Configs drawn at random, which are compiled as it runs. ctest takes only the first few.
add_executable(gemm-sweep sweep/sweep.cpp)
target_sources(gemm-sweep PRIVATE FILE_SET CXX_MODULES FILES sweep/draw.cppm)
target_link_libraries(gemm-sweep PRIVATE gemm_harness)
target_compile_options(gemm-sweep PRIVATE -O1)
add_device_test(gemm-sweep sweep)
set_tests_properties(device-sweep PROPERTIES ENVIRONMENT "GEMM_TEST_COUNT=16;GEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernels")
