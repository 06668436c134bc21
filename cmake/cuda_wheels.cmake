# Points CMake at the CUDA toolkit that pip installed for this build, in NVIDIA's wheels.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import nvidia.cu13; print(*nvidia.cu13.__path__, sep=';', end='')"
                OUTPUT_VARIABLE folders ERROR_QUIET)
find_program(CMAKE_CUDA_COMPILER nvcc PATHS ${folders} PATH_SUFFIXES bin NO_DEFAULT_PATH)
if(NOT CMAKE_CUDA_COMPILER)
  message(FATAL_ERROR "NVIDIA's wheels are missing: install the build requirements that pyproject.toml lists.")
endif()
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH programs)
cmake_path(GET programs PARENT_PATH CUDAToolkit_ROOT)

# The wheels have lib/ where nvcc expects lib64/, and the runtime only under its versioned name.
set(CMAKE_CUDA_FLAGS_INIT "-L\"${CUDAToolkit_ROOT}/lib\"")
set(CUDA_CUDART ${CUDAToolkit_ROOT}/lib/libcudart.so.13 CACHE FILEPATH "")
set(CUDA_cudart_LIBRARY ${CUDA_CUDART} CACHE FILEPATH "")
