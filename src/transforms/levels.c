// An op call while there are levels, or wrappers among its tensors: it goes to the innermost level.
#include "autograd/forward.h"
#include "transforms/transforms.h"

static void dispatch(rush_call *c) {
    const rush_level *level = rush_thread.level;
    if (!RUSH_REQUIRE(!c->resizes_dest || !level, "out= can't be used inside a transform")) return;
    if (level && !c->op->shape) {  // its calls will each come this way
        rush_run_composed(c, true);
        return;
    }
    rush_call here = *c;
    here.dest = rush_at_this_level(c->dest);
    for (int i = 0; i < c->n_in; i++)
        c->in[i] = c->dest && c->in[i] == c->dest ? here.dest : rush_at_this_level(c->in[i]);
    if (rush_pending()) return;
    if (level && level->batches) {
        rush_batch_dispatch(&here);
        return;
    }
    bool captured = level && c->dest && c->dest->level != level->id;
    if (RUSH_REQUIRE(
            !captured || !(rush_must_record(&here) || (level->forward.on && rush_has_tangents(&here))),
            "a tensor from outside a transform can't take an in-place write that the transform must differentiate; pass it in as an argument"))
        rush_autograd_dispatch(&here);
}

const struct rush_transform_upcalls rush_transform_upcalls = {.dispatch = dispatch, .vmap = rush_vmap};
