# One libFuzzer program for each parser. run.sh writes their seeds and runs them.
target_compile_options(rushlight_checked PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)

file(GLOB fuzzers CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS fuzzers)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source} ${RUSH_KERNELS})
    rushlight_configure(${name} ${RUSH_CHECKED_FLAGS} -fsanitize=fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(${name} PRIVATE rushlight_checked ${RUSH_SYSTEM_LIBRARIES} m)
    list(APPEND programs ${name})
endforeach()

add_executable(write_op_seeds write_op_seeds.c ${RUSH_KERNELS})
rushlight_configure(write_op_seeds ${RUSH_CHECKED_FLAGS})
target_link_libraries(write_op_seeds PRIVATE op_cases rushlight_checked ${RUSH_SYSTEM_LIBRARIES} m)
add_custom_target(fuzzers DEPENDS write_op_seeds ${programs})
