# The test docs.snippets compiles every cpp, c and cuda block of the README and the docs.
#  - A block with an #include or an import is a whole file. If its first line is "// NAME.hpp", others can include it.
#  - Any other cpp block is statements, which can use the views a, b, c and d, a stream and a status.
set(snippet_folder ${CMAKE_CURRENT_BINARY_DIR}/snippets)
set(statements_prologue [[
#include <cuda_runtime_api.h>
#include <iostream>
import gemm;
void snippet(gemm::AnyView a, gemm::AnyView b, gemm::AnyView c, gemm::AnyMutableView d, cudaStream_t stream,
             gemm::Status status) {{
]])

function(add_snippet page line language code)
  set(text "#line ${line} \"${page}\"\n${code}")
  if(code MATCHES "^// ([a-z_]+\\.hpp)\n")
    set(header ${CMAKE_MATCH_1})
    file(CONFIGURE OUTPUT ${snippet_folder}/${header} CONTENT "@text@" @ONLY)
    set(text "#include \"${header}\"\n")
  elseif(language STREQUAL "cpp" AND NOT code MATCHES "(^|\n)(#include|import) ")
    set(text "${statements_prologue}${text}}}\n")
  endif()
  cmake_path(GET page STEM stem)
  string(REPLACE cuda cu extension ${language})
  file(CONFIGURE OUTPUT ${snippet_folder}/${stem}_${line}.${extension} CONTENT "@text@" @ONLY)
  target_sources(gemm_snippets PRIVATE ${snippet_folder}/${stem}_${line}.${extension})
endfunction()

function(add_snippets page)
  file(READ ${page} rest)
  set(before "")
  while(rest MATCHES "\n```(cpp|c\\+\\+|c|cuda)\n")
    string(REPLACE "c++" cpp language ${CMAKE_MATCH_1})
    string(FIND "${rest}" "${CMAKE_MATCH_0}" fence)
    string(LENGTH "${CMAKE_MATCH_0}" fence_length)
    math(EXPR start "${fence} + ${fence_length}")
    string(SUBSTRING "${rest}" 0 ${start} skipped)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(APPEND before "${skipped}")
    string(REGEX REPLACE "[^\n]" "" line_ends "${before}")
    string(LENGTH "${line_ends}." line)
    string(FIND "${rest}" "```" length)
    string(SUBSTRING "${rest}" 0 ${length} code)
    add_snippet(${page} ${line} ${language} "${code}")
  endwhile()
endfunction()

add_library(gemm_snippets OBJECT EXCLUDE_FROM_ALL)
target_link_libraries(gemm_snippets PRIVATE gemm::gemm CUDA::toolkit)
target_compile_options(gemm_snippets PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:-O0;-Wno-unused;-Wno-unused-parameter>")
gemm_compile_kernels(gemm_snippets)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  add_snippets(${page})
endforeach()

add_test(NAME docs.snippets COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target gemm_snippets)
set_tests_properties(docs.snippets PROPERTIES LABELS package RUN_SERIAL ON)
