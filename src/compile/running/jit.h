// The second tier: a group's inner loop, or a nest's sweep, as C, built in the background and loaded when it is ready.
//
// A group's text names formulas and says which accesses repeat. It has no size, stride or number in it, so one build
// serves every shape and value. A sweep's has its strides and inner sizes too. Whatever goes wrong with a build, the
// first tier just keeps running.
#pragma once

#include "compile/nests/nest.h"

// Counts a run of the plan, starts its build once it is hot, and installs the result (jit.c).
void rush_tier_up(rush_plan *plan);

// ---- C text (loop_source.c and sweep_source.c)

// The function's parameters and body, to follow its name.
void rush_print_loop(rush_buffer *text, const rush_fusion_group *g);
void rush_print_sweep(rush_buffer *text, const rush_nest *nest, const rush_nest_step *sweep);
// Those of a plan that are worth building, each as a function.
void rush_print_loops(rush_buffer *text, const rush_plan *plan);

// The kernels' headers, as tools/embed_sources.py stores them.
typedef struct {
    const char *name, *text;
    const char *definitions;  // the functions, types and constants that it defines, and
    const char *macros;       // its macros; a space follows each
} rush_source;
extern const rush_source rush_sources[];  // up to one without a name

// Appends a header with those that it includes in their places, skipping any in `included` and adding to that.
typedef struct {
    uint64_t bits[4];
} rush_source_set;
void rush_print_source(rush_buffer *text, const char *name, rush_source_set *included);
// Sets the macros from which the kernels' headers take their element type.
void rush_print_element(rush_buffer *text, rush_dtype compute);
// Every pointwise formula for that element type. The ISA's header must have been printed.
void rush_print_formulas(rush_buffer *text, rush_dtype compute, rush_source_set *included);

// ---- Building and caching (library_cache.c)

// A library built from `source` with these flags, from the cache or the compiler; NULL if there is none to be had.
// `settings` is what rush_read_build_settings gave. It takes its time, on any thread, and leaves no error pending.
typedef struct {
    char compiler[1024], folder[1024];
} rush_build_settings;
void rush_read_build_settings(rush_build_settings *settings);
void *rush_load_library(const rush_build_settings *settings, const char *source, const char *flags);

uint64_t rush_hash_bytes(uint64_t seed, const void *data, size_t size);

// Built code prefetches an operand of so many bytes, so far ahead. The processor's own prefetching stops at each page.
enum { RUSH_STREAMED_BYTES = 4 << 20, RUSH_PREFETCH_BYTES = 4096 };
