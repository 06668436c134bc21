# Two importable copies of the package: build/PRESET/python/real, and one beside it that multiplies on the host.
add_extension(gemm_python_stand_in stand_in.cpp gemm::gemm)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH python_folder)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${python_folder} ${python_folder}/gemm/*.py)
function(lay_out_package name target)
  set(folder ${PROJECT_BINARY_DIR}/python/${name})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/gemm)
  file(MAKE_DIRECTORY ${folder}/gemm)
  foreach(entry IN LISTS entries ITEMS gemm/torch)
    file(CREATE_LINK ${python_folder}/${entry} ${folder}/${entry} SYMBOLIC)
  endforeach()
endfunction()
lay_out_package(real gemm_python)
lay_out_package(stand_in gemm_python_stand_in)

# ./dev names the interpreter that has pytest and PyTorch. Without it, the tests are reported as skipped.
function(add_python_test name package)
  add_test(NAME python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77
                       ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python/${package})
endfunction()
add_python_test(on-the-host stand_in -m "not install")
add_python_test(package real -m "not install")
add_python_test(install real -m install)
set_tests_properties(python.install python.on-the-host PROPERTIES COST 100) # the longest start first
