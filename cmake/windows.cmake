# A toolchain file: build for 64-bit Windows with zig. On another system, the tests run under Wine.
if(NOT CMAKE_HOST_WIN32)
    set(CMAKE_SYSTEM_NAME Windows)
    set(CMAKE_SYSTEM_PROCESSOR AMD64)
    set(CMAKE_CROSSCOMPILING_EMULATOR wine)
endif()
set(ZIG_TARGET x86_64-windows-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
set(CMAKE_RC_COMPILER ${ZIG})  # which CMake asks for, and nothing uses
