// Forward mode: a tangent beside each tensor's history, at the innermost autograd level.
#pragma once

#include "autograd/level.h"

static inline rush_forward_state *rush_forward(void) {
    return rush_thread.level ? &rush_thread.level->forward : &rush_thread.forward;
}

// Returns the earlier setting. Rules run with it off, or tangents would get tangents.
static inline bool rush_set_forward(bool on) {
    bool before = rush_forward()->on;
    rush_forward()->on = on;
    return before;
}

// Ending takes the tangent from every tensor that has one. Graphs that saved them would otherwise form cycles.
bool rush_begin_forward(void);
void rush_end_forward(void);

// NULL if t has none. A view whose base has been written since gets a new one, derived from the base's.
rush_tensor *rush_tangent(rush_tensor *t);
// Broadcasts and converts the tangent to fit. rush_give_tangent is for one from the user, which must fit as it is.
void rush_set_tangent(rush_tensor *t, rush_tensor *tangent);
bool rush_give_tangent(rush_tensor *t, rush_tensor *tangent);
// After t has been written: also updates its base, if it is a view.
void rush_rewrite_tangent(rush_tensor *t, rush_tensor *tangent);
void rush_drop_tangent(rush_tensor *t);

// The same values and history as t, with this tangent or none.
rush_tensor *rush_make_dual(rush_tensor *t, rush_tensor *tangent);

// ---- The op call

bool rush_has_tangents(const rush_call *c);
void rush_push_tangents(const rush_call *c);
void rush_write_with_tangent(rush_call *c, bool records);
