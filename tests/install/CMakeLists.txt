# An outside project, which run.sh builds against the installed library.
cmake_minimum_required(VERSION 3.18)
project(outside C CXX)
find_package(rushlight REQUIRED)

add_executable(shared ../../examples/newton.c)
target_link_libraries(shared rushlight::rushlight)
add_executable(static ../../examples/newton.c)
target_link_libraries(static rushlight::static)
add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_cpp rushlight::rushlight)
target_compile_options(from_cpp PRIVATE -Wall -Wextra -Werror)
set_target_properties(from_cpp PROPERTIES CXX_STANDARD 11 NO_SYSTEM_FROM_IMPORTED ON)
