# The library as its users meet it: installed, fetched, from other languages and through the docs.
find_package(doctest REQUIRED)

add_executable(gemm-c-api-tests c_api_test.cpp)
target_link_libraries(gemm-c-api-tests PRIVATE gemm::c doctest::doctest)
target_compile_features(gemm-c-api-tests PRIVATE cxx_std_20)
add_test(NAME c-api COMMAND gemm-c-api-tests)
set_tests_properties(c-api PROPERTIES LABELS host)

# add_package_test(<name> [SETS_UP <fixture>] [NEEDS <fixture>] COMMAND <argument>...)
function(add_package_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SETS_UP;NEEDS" "COMMAND")
  add_test(NAME package.${name} COMMAND ${arg_COMMAND})
  set_tests_properties(package.${name} PROPERTIES LABELS package SKIP_RETURN_CODE 77
                       FIXTURES_SETUP "${arg_SETS_UP}" FIXTURES_REQUIRED "${arg_NEEDS}")
endfunction()

set(steps ${CMAKE_CURRENT_SOURCE_DIR}/steps.sh)
set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch)
add_package_test(exports COMMAND ${steps} exports $<TARGET_FILE:gemm::c> ${PROJECT_SOURCE_DIR})
add_package_test(released COMMAND ${steps} released $<TARGET_FILE:gemm::c>
                 ${CMAKE_CURRENT_SOURCE_DIR}/released_symbols.txt)
add_executable(gemm-stale-test stale.cpp)
target_link_libraries(gemm-stale-test PRIVATE gemm::gemm)
add_package_test(stale COMMAND ${steps} stale $<TARGET_FILE:gemm-stale-test> $<TARGET_FILE:gemm::c>
                 ${PROJECT_SOURCE_DIR} ${scratch}/stale)
add_package_test(install SETS_UP installed COMMAND ${steps} install ${PROJECT_BINARY_DIR} ${scratch}/prefix)
add_package_test(archive NEEDS installed COMMAND ${steps} archive ${PROJECT_BINARY_DIR} ${scratch}/prefix)
add_package_test(snapshot SETS_UP published COMMAND ${steps} snapshot ${PROJECT_SOURCE_DIR} ${scratch}/gemm.git)

# Builds one of the outside projects in this folder from nothing. Its program, `user`, then runs if there is a GPU.
function(add_outside_project name project fixture)
  add_package_test(${name}.builds NEEDS ${fixture} SETS_UP ${name}
                   COMMAND ${steps} build ${CMAKE_CURRENT_SOURCE_DIR}/${project} ${scratch}/${name} ${ARGN})
  add_package_test(${name}.runs NEEDS ${name} COMMAND ${scratch}/${name}/user)
endfunction()

set(find_it -DCMAKE_PREFIX_PATH=${scratch}/prefix)
set(use_clang -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
add_outside_project(found module installed ${find_it} ${use_clang})
add_outside_project(fetched module published ${use_clang} -DGEMM_URL=file://${scratch}/gemm.git
                    -DGEMM_BUILT_INS=OFF -DGEMM_ARCH=${GEMM_ARCH})
add_outside_project(c c installed ${find_it} -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER})
add_outside_project(cuda cuda installed ${find_it})

# add_failing_build(<name> <target> <regex>): a target of the outside project must fail to build, with this message.
function(add_failing_build name target regex)
  add_package_test(${name} NEEDS found COMMAND ${steps} fails ${scratch}/found ${target} ${regex})
  set_tests_properties(package.${name} PROPERTIES RESOURCE_LOCK found)
endfunction()

set(missing "undefined (reference|symbol).*gemm::detail::Compile_this_Config_with_gemm_add_kernels_in_CMake")
add_failing_build(forgotten-kernel forgetful "${missing}.*and_leave_out_EPILOGUE")
add_failing_build(forgotten-epilogue forgetful "${missing}.*and_pass_this_type_as_EPILOGUE<Negate>")
add_failing_build(host-only-epilogue host_only "error: gemm: .* calls a host-only function.*squash")

include(snippets.cmake)
