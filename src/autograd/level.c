// The stack of levels, and how an op call moves down it.
#include "autograd/level.h"

#include "autograd/forward.h"

void rush_push_level(rush_level *level) {
    static _Atomic uint64_t last_id;
    if (!level->id) level->id = ++last_id;
    level->below = rush_thread.level;
    rush_thread.level = level;
}

void rush_pop_level(rush_level *level) {
    assert(rush_thread.level == level);
    if (level->forward.duals) rush_end_forward();
    rush_thread.level = level->below;
}

rush_tensor *rush_wrap(const rush_level *level, rush_tensor *inner) {
    if (!inner) return NULL;
    const int hidden = level->batches;
    const rush_ints shape = {inner->shape + hidden, inner->ndim - hidden};
    rush_tensor *t = rush_relayout(inner, shape, inner->strides + hidden, inner->offset);
    if (!t) return NULL;
    t->inner = rush_hold(inner);
    t->level = level->id;
    t->batched = level->batches || inner->batched;
    if (!level->batches) t->is_inference = false;  // whatever it is below, this level differentiates it
    return t;
}

rush_tensor *rush_at_this_level(rush_tensor *t) {
    const rush_level *level = rush_thread.level;
    uint64_t id = level ? level->id : 0;
    for (; t && t->level > id; t = t->inner) {
        if (!RUSH_REQUIRE(!rush_is_sample(t),
                          "a tensor has escaped from the vmap that batched it; return it from the function instead"))
            return NULL;
    }
    return t && level && !level->batches && t->level != id && !t->is_number ? rush_wrap(level, t) : t;
}

bool rush_lower_level(rush_call *c) {
    const rush_level *level = rush_thread.level;
    rush_tensor *room[RUSH_MAX_INPUTS];
    rush_call below = *c;
    below.in = c->n_in <= RUSH_MAX_INPUTS ? room : rush_scratch(c->n_in, sizeof *room);
    if (rush_pending()) return false;
    for (int i = 0; i < c->n_in; i++) below.in[i] = rush_unwrap(level, c->in[i]);
    below.dest = rush_unwrap(level, c->dest);

    rush_descent from = rush_descend();
    rush_dispatch(&below);
    rush_ascend(from);
    for (int i = 0; i < c->n_out && !rush_pending(); i++)
        c->out[i] = c->dest ? c->dest : level->batches ? c->out[i] : rush_wrap(level, c->out[i]);
    return !rush_pending();
}
