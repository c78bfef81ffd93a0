# The part of a toolchain file that has zig compile and link for ZIG_TARGET. It takes zig from the `ziglang` package of
# Python_EXECUTABLE, or else from the PATH.
if(NOT ZIG AND Python_EXECUTABLE)
    execute_process(COMMAND ${Python_EXECUTABLE} -c "import ziglang; print(*ziglang.__path__, end='')"
        OUTPUT_VARIABLE package ERROR_QUIET)
endif()
find_program(ZIG zig HINTS "${package}" REQUIRED)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)

# Left to itself, zig would check for undefined behaviour and write debugging information.
set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET} -fno-sanitize=undefined -g0)
set(CMAKE_C_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
