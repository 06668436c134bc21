# The library's own kernel units.
option(GEMM_BUILT_INS "Compile the kernels that gemm::matmul picks from; gemm::run does not need them" ON)
target_compile_definitions(gemm_runtime PRIVATE GEMM_BUILT_INS=$<BOOL:${GEMM_BUILT_INS}>
                                                $<$<COMPILE_LANGUAGE:CXX>:GEMM_OLDEST_ARCH=${gemm_oldest_arch}>)
target_sources(gemm_runtime PRIVATE ${CMAKE_CURRENT_LIST_DIR}/repack.cu ${CMAKE_CURRENT_LIST_DIR}/total.cu
                                    ${CMAKE_CURRENT_LIST_DIR}/direct.cu ${CMAKE_CURRENT_LIST_DIR}/quantize.cu
                                    ${CMAKE_CURRENT_LIST_DIR}/weight_passes.cu)
gemm_compile_kernels(gemm_runtime)

# gemm_add_built_ins(<arch> <header of its BuiltInList> <that list's units> <CUDA architectures>)
# Nothing here tells the presets sm90 and all apart, so ccache compiles their Hopper kernels once. Units share kernel
# names, such as reduce_kernel's, but CUDA 13 gives each unit its own stub, so none launches another's code.
function(gemm_add_built_ins arch header units architectures)
  set(target gemm_built_ins_sm${arch})
  add_library(${target} OBJECT)
  foreach(number RANGE 1 ${units})
    math(EXPR unit "${number} - 1")
    set(source ${PROJECT_BINARY_DIR}/built_ins/sm${arch}_${unit}.cu)
    file(CONFIGURE OUTPUT ${source} @ONLY CONTENT "#include <../../runtime/chooser/@header@>\n#include <built_ins.cuh>
template struct gemm::detail::BuiltInUnit<gemm::Arch::sm@arch@, @unit@>;\n")
    target_sources(${target} PRIVATE ${source})
  endforeach()
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_compile_definitions(${target} PRIVATE GEMM_ARCH=${gemm_newest_arch})
  gemm_compile_kernels(${target})
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES ${architectures} CUDA_VISIBILITY_PRESET hidden
                        POSITION_INDEPENDENT_CODE ON)
  target_sources(gemm_runtime PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(GEMM_BUILT_INS AND GEMM_ARCH MATCHES "90|all")
  gemm_add_built_ins(90 built_in_list.hpp 16 90a-real)
endif()
if(GEMM_BUILT_INS AND GEMM_ARCH MATCHES "80|all")
  gemm_add_built_ins(80 older_lists.hpp 8 80)
  gemm_add_built_ins(89 older_lists.hpp 1 89)
endif()
if(GEMM_BUILT_INS AND GEMM_ARCH MATCHES "75|all")
  gemm_add_built_ins(75 older_lists.hpp 4 75)
endif()
