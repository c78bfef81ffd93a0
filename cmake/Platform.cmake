# What depends on the operating system: its folder of src/base/platform, and its libraries.

find_package(Threads REQUIRED)
set(RUSH_SYSTEM_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
file(GLOB RUSH_PLATFORM_SOURCES CONFIGURE_DEPENDS src/base/platform/posix/*.c)
