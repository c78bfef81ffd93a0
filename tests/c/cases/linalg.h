// What the rows of linalg.def are written with.
#pragma once

#include "ops/common.h"

#define Z(real, imag) rush_complex(rush_widen(real), rush_widen(imag))
#define PARTS(z) rush_view_as_real(z)

// Writes through a view whose dtype is not its base's, one way and the other.
static rush_tensor *with_imag_scaled(rush_tensor *z, rush_tensor *factor) {
    z = rush_mul(z, factor);
    rush_tensor *copy = rush_clone(z), *earlier_view = rush_real(copy);
    rush_mul_(rush_imag(copy), factor);
    return rush_mul(copy, earlier_view);
}

static rush_tensor *with_pairs_scaled(rush_tensor *pairs, rush_tensor *factor) {
    pairs = rush_clone_with(rush_mul(pairs, rush_real(factor)), RUSH_CONTIGUOUS_FORMAT);
    rush_tensor *earlier_view = rush_view_as_complex(pairs);
    rush_mul_(rush_view_as_complex(pairs), factor);
    return rush_mul(pairs, rush_imag(earlier_view));
}
