# Writes the kernels' headers into a source of libgemm.so, which hands them to NVRTC.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH gemm_root)
set(gemm_embedded_patterns kernels/*.cuh modules/core/*.hpp include/gemm/warp.cuh)
list(TRANSFORM gemm_embedded_patterns PREPEND ${gemm_root}/)

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE headers RELATIVE ${gemm_root} ${gemm_embedded_patterns})
  foreach(header IN LISTS headers)
    file(READ ${gemm_root}/${header} text)
    # NVRTC finds a header only by the very name that it was given, and has no system headers.
    cmake_path(GET header PARENT_PATH folder)
    string(REGEX MATCHALL "#include \"[^\"]+\"" includes "${text}")
    foreach(include IN LISTS includes)
      string(REGEX REPLACE "#include \"(.+)\"" "${folder}/\\1" path ${include})
      cmake_path(NORMAL_PATH path)
      string(REPLACE ${include} "#include \"${path}\"" text "${text}")
    endforeach()
    string(REPLACE "#include <mma.h>" "#include \"kernels/nvrtc/wmma.cuh\"" text "${text}")
    string(REGEX REPLACE "#include <[a-z_]+>" "#include \"kernels/nvrtc/standard.cuh\"" text "${text}")
    string(APPEND names "\"${header}\",\n")
    string(APPEND texts "R\"header(${text})header\",\n")
  endforeach()
  string(SHA256 fingerprint "${names}${texts}")
  list(LENGTH headers count)
  file(WRITE ${OUTPUT} "#include \"${gemm_root}/runtime/compiler/headers.hpp\"
static const char* const names[] = {\n${names}};
static const char* const texts[] = {\n${texts}};
const gemm::detail::EmbeddedHeaders gemm::detail::embedded_headers{${count}, names, texts, \"${fingerprint}\"};\n")
  return()
endif()

file(GLOB_RECURSE gemm_embedded CONFIGURE_DEPENDS ${gemm_embedded_patterns})
set(gemm_embedding ${PROJECT_BINARY_DIR}/embedded_headers.cpp)
add_custom_command(OUTPUT ${gemm_embedding}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${gemm_embedding} -P ${CMAKE_CURRENT_LIST_FILE}
                   DEPENDS ${gemm_embedded} ${CMAKE_CURRENT_LIST_FILE} VERBATIM)
target_sources(gemm_runtime PRIVATE ${gemm_embedding})
