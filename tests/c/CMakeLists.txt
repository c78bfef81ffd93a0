# The tests link a checked build of the library: its asserts are on, it caches no memory, and any allocation can be
# made to fail. Sanitizer flags come from CMAKE_C_FLAGS, so that they reach the kernels too.
rushlight_core(rushlight_checked ${RUSH_CHECKED_FLAGS})
add_library(harness OBJECT check.c)
add_library(op_cases OBJECT op_cases.c)
foreach(library harness op_cases)
    add_dependencies(${library} rushlight_index)
    rushlight_configure(${library} ${RUSH_CHECKED_FLAGS})
endforeach()

# The tests use the LAPACK that the Python package would, so they need none from the system.
set(environment ASAN_OPTIONS=allocator_may_return_null=1:malloc_context_size=4)
if(NOT CMAKE_CROSSCOMPILING)
    execute_process(
        COMMAND ${Python_EXECUTABLE} -B -c
            "import os, runpy, sys; os.write(1, runpy.run_path(sys.argv[1])['lapack_path']() or b'')"
            ${PROJECT_SOURCE_DIR}/python/rushlight/_libraries.py
        OUTPUT_VARIABLE lapack)
    list(APPEND environment RUSHLIGHT_LAPACK=${lapack})
else()
    list(APPEND environment RUSHLIGHT_TEST_OTHER_SYSTEM=1)
    if(WIN32)
        list(APPEND environment RUSHLIGHT_TEST_UNDER_WINE=1)
    endif()
endif()

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
if(WIN32 OR CMAKE_SYSTEM_NAME STREQUAL "WASI")
    list(FILTER tests EXCLUDE REGEX "/test_posix[.]c$")
endif()

function(add_test_program name)
    add_executable(${name} ${ARGN} ${RUSH_KERNELS})
    rushlight_configure(${name} ${RUSH_CHECKED_FLAGS})
    target_link_libraries(${name} PRIVATE harness op_cases rushlight_checked ${RUSH_SYSTEM_LIBRARIES} m)
    add_dependencies(c_tests ${name})
endfunction()

add_custom_target(c_tests)
# For another system the tests are one program, since an emulator must first translate each that it runs.
if(CMAKE_CROSSCOMPILING)
    add_test_program(all_tests ${tests})
endif()
foreach(source IN LISTS tests)
    get_filename_component(name ${source} NAME_WE)
    if(CMAKE_CROSSCOMPILING)
        add_test(NAME ${name} COMMAND all_tests ${name}.c)
    else()
        add_test_program(${name} ${source})
        add_test(NAME ${name} COMMAND ${name})
    endif()
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 1800)
endforeach()
