# How the library's object files are built.

set(RUSH_FLAGS
    # Results must not depend on the compiler's choices: no fused multiply-add unless the source asks for one.
    -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv
    # Rules share their signatures and descriptors leave fields out, so those two warnings say nothing here.
    -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
    # Borrowed memory may start at any byte, so no loop may count on reaching an aligned address.
    $<$<C_COMPILER_ID:GNU>:--param=vect-max-peeling-for-alignment=0>
    # A request to unroll is a hint, which clang declines in sanitized builds.
    $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
if(RUSHLIGHT_WERROR)
    list(APPEND RUSH_FLAGS -Werror)
endif()
set(RUSH_CHECKED_LEVEL 1 CACHE STRING "How much the tests' library is optimised")
mark_as_advanced(RUSH_CHECKED_LEVEL)
set(RUSH_CHECKED_FLAGS -DRUSH_CHECKED -UNDEBUG -O${RUSH_CHECKED_LEVEL})

set(RUSH_ISAS scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    list(APPEND RUSH_ISAS avx2 avx512)
    # gcc would clear a tensor's header with `rep stos`, which takes longer to start than memset takes to finish.
    list(APPEND RUSH_FLAGS $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(APPEND RUSH_ISAS neon)
    # gcc 12 joins comparisons of one-lane vectors into conditional compares, which give 1 where a mask needs all ones.
    set(RUSH_FLAGS_scalar $<$<C_COMPILER_ID:GNU>:-fno-tree-ter>)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "wasm32")
    # A runtime takes a whole module or refuses it, so nothing would be gained by keeping vectors to the kernels.
    list(APPEND RUSH_ISAS simd128)
    list(APPEND RUSH_FLAGS -msimd128)
endif()
set(RUSH_FLAGS_avx2 -mavx2 -mfma -mf16c -mprfchw)
set(RUSH_FLAGS_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprfchw -mprefer-vector-width=512 CACHE STRING
    "Flags for the AVX-512 kernels")
mark_as_advanced(RUSH_FLAGS_avx512)
set(RUSHLIGHT_BEST_ISA "" CACHE STRING "The last ISA whose kernels are built, such as scalar or avx2; by default all are")
if(RUSHLIGHT_BEST_ISA)
    list(FIND RUSH_ISAS ${RUSHLIGHT_BEST_ISA} best_row)
    if(best_row LESS 0)
        message(FATAL_ERROR "RUSHLIGHT_BEST_ISA is ${RUSHLIGHT_BEST_ISA}, and this processor has only ${RUSH_ISAS}")
    endif()
    math(EXPR isa_count "${best_row} + 1")
    list(SUBLIST RUSH_ISAS 0 ${isa_count} RUSH_ISAS)
    list(APPEND RUSH_FLAGS -DRUSH_MOST_ISAS=${isa_count})
endif()
set(RUSH_ELEMENT_f32 ELEM_BITS=32 ELEM_IS_FLOAT=1)
set(RUSH_ELEMENT_f64 ELEM_BITS=64 ELEM_IS_FLOAT=1)
set(RUSH_ELEMENT_i64 ELEM_BITS=64 ELEM_IS_FLOAT=0)

file(GLOB_RECURSE RUSH_SOURCES CONFIGURE_DEPENDS
    src/base/*.c src/call/*.c src/tensor/*.c src/random/*.c src/ops/*.c src/autograd/*.c src/transforms/*.c src/optim/*.c src/io/*.c
    src/compile/*.c src/export/*.c src/emit/*.c src/kernels/isa.c)
list(FILTER RUSH_SOURCES EXCLUDE REGEX "/src/base/platform/[a-z]+/[a-z_]+[.]c$")
list(APPEND RUSH_SOURCES ${RUSH_PLATFORM_SOURCES})
file(GLOB_RECURSE RUSH_INDEXED CONFIGURE_DEPENDS src/ops/*.c src/kernels/pointwise/*.h tools/*.py)

set(RUSH_GENERATED ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
    OUTPUT ${RUSH_GENERATED}/stamp
    BYPRODUCTS ${RUSH_GENERATED}/op_index.h ${RUSH_GENERATED}/op_index.c
    COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/index_ops.py --private ${RUSH_GENERATED}
    COMMAND ${CMAKE_COMMAND} -E touch ${RUSH_GENERATED}/stamp
    DEPENDS ${RUSH_INDEXED}
    COMMENT "Indexing the ops")
file(GLOB_RECURSE RUSH_EMBEDDED CONFIGURE_DEPENDS src/kernels/*.h src/emit/runtime/*.h)
add_custom_command(
    OUTPUT ${RUSH_GENERATED}/sources.c
    COMMAND ${CMAKE_COMMAND} -E make_directory ${RUSH_GENERATED}
    COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/embed_sources.py ${RUSH_GENERATED}/sources.c
    DEPENDS ${RUSH_EMBEDDED} ${PROJECT_SOURCE_DIR}/tools/embed_sources.py
    COMMENT "Embedding the kernels' sources")
add_custom_command(
    OUTPUT ${RUSH_GENERATED}/kernel_stamp
    BYPRODUCTS ${RUSH_GENERATED}/kernel_index.h ${RUSH_GENERATED}/kernel_index.c ${RUSH_GENERATED}/kernel_entry_points.h
    COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/index_kernels.py ${RUSH_GENERATED}
    COMMAND ${CMAKE_COMMAND} -E touch ${RUSH_GENERATED}/kernel_stamp
    DEPENDS ${RUSH_EMBEDDED} ${PROJECT_SOURCE_DIR}/tools/index_kernels.py
    COMMENT "Indexing the kernels")
add_custom_target(rushlight_index DEPENDS ${RUSH_GENERATED}/stamp ${RUSH_GENERATED}/kernel_stamp ${RUSH_GENERATED}/sources.c)

function(rushlight_configure target)
    target_include_directories(${target} PRIVATE
        ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${RUSH_GENERATED})
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_compile_options(${target} PRIVATE ${RUSH_FLAGS} ${ARGN})
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endfunction()

# Sets `objects` to the object files of the kernels, for every ISA and element type.
function(rushlight_kernels objects)
    foreach(isa IN LISTS RUSH_ISAS)
        foreach(element f32 f64 i64)
            set(target rushlight_${isa}_${element})
            add_library(${target} OBJECT src/kernels/set.c src/kernels/loops.c)
            add_dependencies(${target} rushlight_index)
            rushlight_configure(${target} ${RUSH_FLAGS_${isa}})
            target_compile_definitions(${target} PRIVATE
                RUSH_ISA=${isa} RUSH_ISA_HEADER="kernels/simd/${isa}.h" RUSH_ELEM=${element} ${RUSH_ELEMENT_${element}})
            list(APPEND all $<TARGET_OBJECTS:${target}>)
        endforeach()
    endforeach()
    set(${objects} ${all} PARENT_SCOPE)
endfunction()

# An object library of everything but the kernels, with extra flags.
function(rushlight_core target)
    set(generated ${RUSH_GENERATED}/op_index.c ${RUSH_GENERATED}/kernel_index.c ${RUSH_GENERATED}/sources.c)
    set_source_files_properties(${generated} PROPERTIES GENERATED ON)
    add_library(${target} OBJECT ${RUSH_SOURCES} ${generated})
    add_dependencies(${target} rushlight_index)
    rushlight_configure(${target} ${ARGN})
endfunction()
