# The headers, both libraries, the command, the CMake package and the pkg-config file.
# The installed tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rushlight)
install(TARGETS rushlight rushlight_static EXPORT rushlight-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS rushlight_command)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT rushlight-targets NAMESPACE rushlight:: DESTINATION ${package})
write_basic_package_version_file(rushlight-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/rushlight-config.cmake ${PROJECT_BINARY_DIR}/rushlight-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH RUSH_PREFIX_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/rushlight.pc.in rushlight.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rushlight.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
