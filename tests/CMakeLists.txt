find_package(doctest REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_subdirectory(host)
add_subdirectory(rejected)
add_subdirectory(device)
add_subdirectory(machine_code)
add_subdirectory(package)
