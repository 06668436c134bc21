# The Python package's extension. The root includes this folder for pip and for the tests.
# ./dev wheel configures it alone, with GEMM_LIBRARY naming a libgemm.so.1 that is already built.
if(GEMM_LIBRARY)
  cmake_minimum_required(VERSION 3.28)
  project(gemm_python LANGUAGES CXX)
  find_package(CUDAToolkit 13.0 REQUIRED)
  add_library(gemm::c SHARED IMPORTED)
  set_target_properties(gemm::c PROPERTIES IMPORTED_LOCATION ${GEMM_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/../include)
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)

# Everything but the calls of CUDA, for which the tests have a stand-in.
add_library(gemm_python_binding OBJECT native/array.cpp native/layout.cpp native/module.cpp native/product.cpp
                                       native/own.cpp native/weights.cpp)
set_target_properties(gemm_python_binding PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                      CXX_SCAN_FOR_MODULES OFF)
target_compile_features(gemm_python_binding PUBLIC cxx_std_20)
target_compile_definitions(gemm_python_binding PUBLIC Py_LIMITED_API=0x030A0000)
target_link_libraries(gemm_python_binding PUBLIC gemm::c Python3::SABIModule)

function(add_extension target source)
  add_library(${target} MODULE ${source})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
  target_link_libraries(${target} PRIVATE gemm_python_binding ${ARGN})
endfunction()

add_extension(gemm_python native/device.cpp CUDA::cudart)
set_target_properties(gemm_python PROPERTIES CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF)

if(SKBUILD)
  # A wheel cannot hold links, so the library goes by the name that the extension asks for. The search paths are
  # rewritten, because a toolchain adds its own folders. The library needs none: the extension loads the CUDA runtime.
  set_target_properties(gemm_python PROPERTIES INSTALL_RPATH "$ORIGIN;/usr/local/cuda/lib64")
  install(TARGETS gemm_python LIBRARY DESTINATION gemm)
  install(PROGRAMS $<TARGET_FILE:gemm::c> DESTINATION gemm)
  install(CODE [[
    set(package "${CMAKE_INSTALL_PREFIX}/gemm")
    file(RPATH_SET FILE "${package}/_native.abi3.so" NEW_RPATH "$ORIGIN:/usr/local/cuda/lib64")
    file(RPATH_REMOVE FILE "${package}/$<TARGET_FILE_NAME:gemm::c>")]])
else()
  add_subdirectory(tests)
endif()
