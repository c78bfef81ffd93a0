# The tests link a checked build of the library: its asserts are on, it caches no memory, and any allocation can be
# made to fail. Sanitizer flags come from CMAKE_C_FLAGS, so that they reach the kernels too.
rushlight_core(rushlight_checked -DRUSH_CHECKED -UNDEBUG -O1)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source} check.c ${RUSH_KERNELS})
    rushlight_configure(${name} -DRUSH_CHECKED -UNDEBUG -O1)
    target_link_libraries(${name} PRIVATE rushlight_checked Threads::Threads m ${CMAKE_DL_LIBS})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1 TIMEOUT 900)
    list(APPEND programs ${name})
endforeach()
target_sources(test_gradients PRIVATE op_cases.c)
target_sources(test_faults PRIVATE op_cases.c)
target_sources(test_compile PRIVATE op_cases.c)
add_custom_target(c_tests DEPENDS ${programs})
