// What a custom function's node holds beyond an op's.
#pragma once

#include "autograd/autograd.h"

typedef struct rush_custom_call {
    const rush_custom *function;
    void *data;
    void (*release)(void *data);
    bool materialize_grads;
    char name[100];
    rush_tensor *outlines[];  // of the outputs: shape and dtype only
} rush_custom_call;

static inline size_t rush_size_of_custom_call(int outputs) {
    return sizeof(rush_custom_call) + outputs * sizeof(rush_tensor *);
}
