# The installed package. Nothing in it names its prefix, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Users compile the module and their own kernels from these sources, which include each other by relative paths.
set(sources_folder ${CMAKE_INSTALL_DATADIR}/gemm)
install(DIRECTORY include kernels DESTINATION ${sources_folder} PATTERN units EXCLUDE PATTERN gemm.h EXCLUDE)
install(DIRECTORY modules/core DESTINATION ${sources_folder}/modules)
install(FILES include/gemm.h TYPE INCLUDE)

# The library finds the CUDA runtime where it was built, or in CUDA's usual place. It is linked with that search path,
# because CMake pads one that it must rewrite with an empty entry, which means the current folder.
set_target_properties(gemm_runtime PROPERTIES INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR};/usr/local/cuda/lib64"
                      BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS gemm_runtime EXPORT gemm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${sources_folder}/include)
install(TARGETS gemm EXPORT gemm FILE_SET CXX_MODULES DESTINATION ${sources_folder}/modules)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gemm)
install(EXPORT gemm NAMESPACE gemm:: FILE gemm-targets.cmake DESTINATION ${package_folder} CXX_MODULES_DIRECTORY .)
write_basic_package_version_file(gemm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/gemm-config.cmake cmake/kernels.cmake cmake/check_epilogues.sh cmake/epilogue_faults.awk
              ${PROJECT_BINARY_DIR}/gemm-config-version.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  string(REGEX REPLACE "^([0-9]+)" "sm\\1" CPACK_SYSTEM_NAME ${GEMM_ARCH}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
