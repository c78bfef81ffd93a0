// Rolling: in compiled code, scan, map and while_loop run their function a few times, and one plan takes the other
// turns.
//
//   rolling.c   takes real turns until the function is known to do the same on each, and the carry's layouts have
//   settled turn.c      calls it once more, on tensors that have no data, and records that turn's primitives apart from
//   the trace repeat.c    makes one call of the loop primitive (loop.h), which repeats them graph.c     keeps the
//   autograd graph of that turn, and copies it over the values of any other gradient.c  gives the whole loop one node,
//   whose backward is a loop over such copies, and is rolled in the same way
//
// So nothing here knows a derivative, and whatever stands in the way costs only time: the turns go on one by one. That
// is a read of a value, a write to a tensor from outside the turn, a hook or a custom function in it, or any transform.
#pragma once

#include "transforms/loops.h"

// As rush_scan_of.
rush_list rush_rolled_scan(const char *name, const rush_callable *f, rush_list carry, rush_list xs);

// Zero it when a while_loop begins.
typedef struct {
    int64_t turns;
    int attempts;
} rush_while_progress;
// Call this with each predicate, before reading it. True if it has run the rest of the loop, and `carry` is the result.
// `functions` are the condition and the body.
bool rush_roll_while(rush_while_progress *progress, const rush_callable *functions, rush_tensor *predicate,
                     rush_list *carry);

// For this thread. Returns the earlier setting.
bool rush_allow_rolling(bool allowed);
