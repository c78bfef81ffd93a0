# The `rushlight` command. It holds its own copy of the library: the object library `core`, and the kernels after it.
function(rushlight_command core)
    add_executable(rushlight_command src/cli/main.c ${ARGN})
    rushlight_configure(rushlight_command)
    set_target_properties(rushlight_command PROPERTIES OUTPUT_NAME rushlight)
    target_link_libraries(rushlight_command PRIVATE ${core} ${RUSH_SYSTEM_LIBRARIES} m)
endfunction()
