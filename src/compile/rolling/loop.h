// The loop primitive: one plan, run on each turn at other addresses.
//
// To the trace and the passes it is an opaque node with an effect, so it runs alone and in its turn. Its attributes are
// all of it, as words: the key of its body's plan, and where that plan's buffers are on each turn. Operands are
// numbered as a node's are, the inputs and then the results, and each result is an array of bytes.
//
//   for each carry:  copy `first` to slot 0 of `room`
//   for (turn = 0; turn < turns && (there is no condition || that carry's byte in its slot is not 0); turn++)
//       for each place:  its buffer is at operand + start + turn * step
//       for each carry:  `in` is slot turn % slots of `room`, and `out` is the slot after
//       run the body
//   for each carry:  copy the slot that the next turn would read to `last`
//   the last result is the number of turns, as an int64
#pragma once

#include "compile/plan.h"

typedef struct {
    int64_t buffer, operand;
    int64_t start, step;  // in bytes
} rush_loop_place;

typedef struct {
    int64_t in, out;            // buffers
    int64_t first, room, last;  // operands
    int64_t bytes, slots;       // two slots, unless every turn's value is kept
} rush_loop_carry;

typedef struct {
    rush_ints key;  // with `calls`, for rush_make_plan
    int64_t calls;
    rush_ints places, carries;  // arrays of the two structs above
    rush_ints sizes;            // of the results
    int64_t turns;
    int64_t condition;  // which carry, or -1
} rush_loop_attrs;

extern const rush_op rush_loop_op;

static inline const rush_loop_place *rush_loop_places(const rush_loop_attrs *a, int *count) {
    *count = (int)(a->places.count * sizeof(int64_t) / sizeof(rush_loop_place));
    return (const rush_loop_place *)a->places.items;
}
static inline const rush_loop_carry *rush_loop_carries(const rush_loop_attrs *a, int *count) {
    *count = (int)(a->carries.count * sizeof(int64_t) / sizeof(rush_loop_carry));
    return (const rush_loop_carry *)a->carries.items;
}

// Drops the bodies' plans that are kept from call to call.
void rush_forget_loop_bodies(void);
