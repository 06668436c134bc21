# The linker script of libgemm.so.
#
# A C++ program has the layout of every struct that it shares with the library compiled into it, and its own kernels
# read parameters that the library fills in. So the C++ symbols' version is a fingerprint of the headers that programs
# compile. The loader then refuses a program that was built with other headers, and nobody has to raise a number.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH gemm_root)
set(gemm_header_patterns ${gemm_root}/modules/core/*.hpp ${gemm_root}/kernels/*.cuh)

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE headers ${gemm_header_patterns})
  foreach(header IN LISTS headers)
    file(SHA256 ${header} hash)
    string(SHA256 fingerprint "${fingerprint}${hash}")
  endforeach()
  string(SUBSTRING ${fingerprint} 0 12 fingerprint)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map ${OUTPUT} @ONLY)
  return()
endif()

# The build runs this file as a script, so that editing a header does not configure the project again.
file(GLOB_RECURSE gemm_headers CONFIGURE_DEPENDS ${gemm_header_patterns})
set(gemm_exports ${PROJECT_BINARY_DIR}/exports.map)
add_custom_command(OUTPUT ${gemm_exports}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${gemm_exports} -P ${CMAKE_CURRENT_LIST_FILE}
                   DEPENDS ${gemm_headers} ${CMAKE_CURRENT_LIST_FILE} ${CMAKE_CURRENT_LIST_DIR}/exports.map VERBATIM)
# As a source of the library, the script would wait for the built-in kernels, and all host code would wait for it.
add_custom_target(gemm_exports DEPENDS ${gemm_exports})
add_dependencies(gemm_runtime gemm_exports)
target_link_options(gemm_runtime PRIVATE LINKER:--version-script=${gemm_exports})
set_property(TARGET gemm_runtime PROPERTY LINK_DEPENDS ${gemm_exports})
