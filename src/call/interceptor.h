// Interceptors take calls beneath autograd, in backward passes too. A thread has a stack of them, innermost first.
//
// They are offered each primitive that reaches the backend, and each composition of which autograd records nothing. A
// composition that none takes runs as usual, so its own calls are offered in turn.
#pragma once

#include "call/op.h"

typedef struct rush_interceptor rush_interceptor;
struct rush_interceptor {
    bool (*takes)(rush_interceptor *self, const rush_call *c);
    // Does the call in the backend's place, and fills c->out. Only the interceptors below are in force meanwhile.
    void (*run)(rush_interceptor *self, rush_call *c);
    // Only for one that records calls, to run them later on other values: see rush_select_unread.
    rush_tensor *(*select)(rush_interceptor *self, rush_tensor *t, int dim, rush_tensor *index);
    rush_interceptor *below;
};

// It belongs to the caller, who pops it before any that was pushed earlier.
void rush_push_interceptor(rush_interceptor *interceptor);
void rush_pop_interceptor(rush_interceptor *interceptor);

// For tensors that bring their own rules to any thread: one that lies below every stack, and stays in force as it runs.
extern rush_interceptor *rush_last_interceptor;

// Whether one of them took the call. It may have failed.
bool rush_offer_to_interceptors(rush_call *c);
static inline bool rush_intercept(rush_call *c) {
    return RUSH_UNLIKELY((uintptr_t)rush_thread.dispatch.interceptor | (uintptr_t)rush_last_interceptor) &&
           rush_offer_to_interceptors(c);
}

// Whether primitives are being kept to run again on other values, by an interceptor or for a replay.
bool rush_will_rerun_primitives(void);
// For that case: t[..., index] along `dim`, where the value of the 0-d index may change. See call/picks.h.
rush_tensor *rush_select_unread(rush_tensor *t, int dim, rush_tensor *index);
