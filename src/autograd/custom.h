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

void rush_free_custom_call(rush_node *node);
