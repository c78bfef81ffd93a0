# The headers, both libraries, the command, the CMake package and the pkg-config file.
# The installed tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rushlight)
install(TARGETS ${RUSH_LIBRARIES} EXPORT rushlight-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS rushlight_command)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT rushlight-targets NAMESPACE rushlight:: DESTINATION ${package})
write_basic_package_version_file(rushlight-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/rushlight-config.cmake ${PROJECT_BINARY_DIR}/rushlight-config-version.cmake DESTINATION ${package})

# A folder that was given as an absolute path stays where it is, and the prefix can't be found from it.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
    set(RUSH_PC_PREFIX "${CMAKE_INSTALL_PREFIX}")
else()
    file(RELATIVE_PATH up "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
    set(RUSH_PC_PREFIX "\${pcfiledir}/${up}")
endif()
foreach(folder LIBDIR INCLUDEDIR)
    set(RUSH_PC_${folder} "${CMAKE_INSTALL_${folder}}")
    if(NOT IS_ABSOLUTE "${RUSH_PC_${folder}}")
        string(PREPEND RUSH_PC_${folder} "\${prefix}/")
    endif()
endforeach()
configure_file(cmake/rushlight.pc.in rushlight.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rushlight.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
