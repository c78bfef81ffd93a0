// What the generated C functions check before an op's rules see their attributes: the values that C's types allow
// but a signature does not. Each leaves an error pending, which stops the call.
#pragma once

#include "call/op.h"

static inline void rush_check_dtype(const char *op, const char *name, rush_dtype dtype, bool optional) {
    (void)RUSH_CHECK(rush_is_dtype(dtype) || (optional && dtype == RUSH_AUTO), RUSH_TYPE_ERROR, "%s: %d is not a dtype",
                     op, (int)dtype);
}

static inline void rush_check_ints(const char *op, const char *name, rush_ints ints, bool optional) {
    (void)RUSH_CHECK(ints.count > 0 ? ints.items != NULL : ints.count == 0 || optional, RUSH_VALUE_ERROR,
                     "%s: %s must be a list of integers", op, name);
}

static inline void rush_check_str(const char *op, const char *name, const char *text, bool optional) {
    (void)RUSH_CHECK(text || optional, RUSH_VALUE_ERROR, "%s: %s can't be NULL", op, name);
}
