# What depends on the operating system: its folder of src/base/platform, and its libraries.

if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" OR MSVC OR (WIN32 AND NOT (MINGW AND CMAKE_C_COMPILER_ID STREQUAL "Clang")))
    # The kernels use GNU C's vectors. On Windows, gcc keeps AVX registers on a stack that it has not aligned.
    message(FATAL_ERROR "Rushlight needs gcc or clang, and on Windows a clang for MinGW; see docs/systems.md")
endif()

set(platform ${PROJECT_SOURCE_DIR}/src/base/platform)
if(WIN32)
    file(GLOB RUSH_PLATFORM_SOURCES CONFIGURE_DEPENDS ${platform}/windows/*.c)
    set(RUSH_SYSTEM_LIBRARIES advapi32)
    add_compile_definitions(MS_WIN64)  # which the headers of Python 3.11 and earlier define only for Visual C++
    add_link_options(LINKER:--stack,8388608)
elseif(CMAKE_SYSTEM_NAME STREQUAL "WASI")
    file(GLOB RUSH_PLATFORM_SOURCES CONFIGURE_DEPENDS ${platform}/wasi/*.c)
    list(APPEND RUSH_PLATFORM_SOURCES ${platform}/posix/files.c ${platform}/posix/atomic_file.c)
    add_link_options(LINKER:-z,stack-size=8388608)
else()
    file(GLOB RUSH_PLATFORM_SOURCES CONFIGURE_DEPENDS ${platform}/posix/*.c)
    find_package(Threads REQUIRED)
    set(RUSH_SYSTEM_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
endif()
