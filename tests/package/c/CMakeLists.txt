# An outside project in C99 alone.
cmake_minimum_required(VERSION 3.28)
project(user LANGUAGES C)
find_package(gemm REQUIRED)

add_executable(user ../../../examples/from_c.c)
target_link_libraries(user PRIVATE gemm::c CUDA::cudart)
target_compile_options(user PRIVATE -std=c99 -Wall -Wextra -Werror)
