# Compiling kernels, for this project and for its users.
include_guard(GLOBAL)

# gemm_add_kernels(<target> HEADER <file> CONFIGS <name>... [EPILOGUE <type>])
# Compiles each named constexpr Config of the header into the target, so that gemm::run<name> links.
macro(gemm_add_kernels target)
  _gemm_write_units(${target} ${ARGN})
  gemm_compile_kernels(${target})
endmacro()

# gemm_compile_kernels(<target>)
# Sets the nvcc flags for the target's own .cu files. Both are macros because a function cannot enable a language.
macro(gemm_compile_kernels target)
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    enable_language(CUDA)
  endif()
  _gemm_set_cuda_flags(${target})
endmacro()

function(_gemm_set_cuda_flags target)
  get_target_property(architectures gemm::c GEMM_ARCH)
  if(architectures EQUAL 90)
    set(architectures 90a-real) # wgmma exists on this one architecture, so PTX would serve nothing
  elseif(architectures EQUAL 80)
    set(architectures 80 89) # the second for fp8
  elseif(architectures STREQUAL all)
    set(architectures 75-real 80 89 90a-real) # kernels/support/target.cuh leaves out what one cannot assemble
  endif()
  # One runtime for the program and the library, which launches the program's kernels.
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}" CUDA_RUNTIME_LIBRARY Shared)
  target_compile_features(${target} PRIVATE cuda_std_20)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=--warn-on-spills;--compress-mode=size>")
  # This waits for the end of the directory, so that a launcher which the project sets later does not replace it.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _gemm_check_epilogues [[${target}]])")
endfunction()

function(_gemm_check_epilogues target)
  set(check ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_epilogues.sh)
  get_property(launcher TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER)
  if(NOT check IN_LIST launcher)
    set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER bash ${check} ${CMAKE_CUDA_COMPILER} ${launcher})
  endif()
endfunction()

function(_gemm_write_units target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;EPILOGUE" "CONFIGS")
  if(NOT arg_HEADER OR NOT arg_CONFIGS OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: gemm_add_kernels(<target> HEADER <file> CONFIGS <name>... [EPILOGUE <type>])")
  endif()
  cmake_path(ABSOLUTE_PATH arg_HEADER NORMALIZE)
  foreach(config IN LISTS arg_CONFIGS)
    string(JOIN ", " arguments ${config} ${arg_EPILOGUE})
    string(MAKE_C_IDENTIFIER "${arguments}" stem)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels/${stem}.cu)
    file(CONFIGURE OUTPUT ${unit} @ONLY CONTENT
         "#include <gemm/kernel.cuh>\n#include \"@arg_HEADER@\"\nGEMM_KERNEL(@arguments@);\n")
    target_sources(${target} PRIVATE ${unit})
  endforeach()
endfunction()
