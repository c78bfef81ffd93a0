// Indexing with a 0-d tensor gives a view. Code that is recorded for any value of the index can only gather a copy,
// which serves until one of the two is written and the other is then used. These find that moment, and fail there.
#pragma once

#include "call/op.h"

// Zero it to start. It holds the storages that it knows.
typedef struct {
    rush_buffer items;
} rush_picks;

// t[..., index] along `dim`, as a copy.
rush_tensor *rush_pick_copy(rush_picks *picks, rush_tensor *t, int dim, rush_tensor *index);
// For each primitive call after that, and at the end.
bool rush_check_picks(rush_picks *picks, const rush_call *c);
bool rush_check_last_picks(const rush_picks *picks, rush_list outputs);
void rush_free_picks(rush_picks *picks);
