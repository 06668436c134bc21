# An outside project that only nvcc compiles.
cmake_minimum_required(VERSION 3.28)
project(user LANGUAGES CUDA)
find_package(gemm REQUIRED)

add_executable(user user.cu)
target_link_libraries(user PRIVATE gemm::c)
set_target_properties(user PROPERTIES CUDA_STANDARD 17 COMPILE_WARNING_AS_ERROR ON)
