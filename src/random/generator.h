// A generator: a stream of random numbers, which one op at a time draws from.
#pragma once

#include "kernels/random/twister.h"
#include "tensor/launch.h"

struct rush_generator {
    atomic_flag busy;
    atomic_int refs;  // its maker's, and those of recordings
    bool seeded;
    uint64_t seed;
    rush_twister twister;
};

// Takes the generator (the default one for NULL), so that one op's numbers are consecutive. Draws go in between.
rush_generator *rush_lock_generator(rush_generator *g);
void rush_unlock_generator(rush_generator *g);

// Launches a kernel that draws, with all of its items in one call on this thread. The first field of its arguments is
// for the twister, and is set here.
void rush_launch_draws(rush_generator *g, const rush_kernel *kernel, rush_dtype dtype, void *arguments, int64_t items);

// A seed that differs from call to call, and from process to process.
